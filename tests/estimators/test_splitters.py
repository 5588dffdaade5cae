import numpy as np

from fanobound.splitters import ExpandingWindow, PurgedKFold, compute_gap

TIME = np.tile(np.arange(1000), 3)
"""The slices of three series."""


def test_purged_k_fold_tests_every_row_once_and_keeps_the_gap_in_all_series():
    folds = PurgedKFold(gap=30).split(np.bincount(TIME), 3 * (np.arange(1000) % 50 == 0))
    splits = list(folds.iter_indices(TIME))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(3000))
    for train, test in splits:
        assert np.abs(TIME[train][:, None] - TIME[test]).min() == 31


def test_purged_k_fold_leaves_training_rows_for_any_gap():
    assert PurgedKFold(gap=10**6).split(np.bincount(TIME)).is_train.mean(axis=1).min() >= 0.6


def test_expanding_window_trains_only_before_an_uncapped_gap():
    splits = ExpandingWindow(gap=300).split(np.bincount(TIME)).iter_indices(TIME)
    ranges = [(TIME[train].max(), TIME[test].min(), TIME[test].max()) for train, test in splits]
    assert ranges == [(99, 400, 599), (299, 600, 799), (499, 800, 999)]


def test_gap_covers_the_dependency_span_and_three_autocorrelation_times():
    assert (compute_gap(2.5), compute_gap(2.5, 10)) == (3, 33)
