"""The only place that concludes: validity checks, verdicts, headroom and next steps."""
