// Every page works without this script. It adds upload progress, live previews and job polling.
const findElement = (selector, root = document) => root.querySelector(selector);
// Another tab may sign in to another project. The service then rejects requests with this header.
const project = findElement("[data-project]")?.dataset.project;

/** Resolves to the new dataset's id, or rejects with a problem. */
function uploadFile(file, options = {}, onprogress = null) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `/v1/datasets?${new URLSearchParams({ name: file.name, ...options })}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.setRequestHeader("X-Fanobound-Project", project);
    request.responseType = "json";
    request.upload.onprogress = onprogress;
    request.onloadend = () =>
      request.status === 201 ? resolve(request.response.id) : reject(request.response ?? { detail: "The upload was interrupted. Try again." });
    request.send(file);
  });
}

function initUploadForm(form) {
  const input = findElement("[type=file]", form), bar = findElement("progress", form), errorMessage = findElement(".error-message", form);
  const options = findElement("#read-options"), controls = [...options.querySelectorAll("input, select")];
  async function submitFile() {
    const [file] = input.files;
    if (!file) return input.click();
    findElement("#file-name").textContent = file.name;
    errorMessage.textContent = "";
    bar.hidden = false;
    const readOptions = Object.fromEntries(controls.filter(({ value }) => value).map(({ id, value }) => [id, value]));
    // After the last byte, the bar is indeterminate while the service parses the file.
    const showProgress = ({ loaded, total }) => (loaded < total ? (bar.value = loaded / total) : bar.removeAttribute("value"));
    try {
      const id = await uploadFile(file, readOptions, showProgress);
      if (file === input.files[0]) location.assign(form.dataset.nextUrl + id);
    } catch (problem) {
      bar.hidden = true;
      errorMessage.textContent = problem.detail;
      for (const control of controls) control.ariaInvalid = control.id === problem.field;
      options.open ||= controls.some((control) => control.ariaInvalid === "true");
    }
  }
  options.hidden = false;
  input.required = false;
  input.onchange = submitFile;
  form.onsubmit = (event) => (event.preventDefault(), submitFile());
  document.ondragover = (event) => (event.preventDefault(), form.classList.add("dragging"));
  document.ondragleave = () => form.classList.remove("dragging");
  document.ondrop = (event) => {
    event.preventDefault();
    form.classList.remove("dragging");
    if (event.dataTransfer.files.length > 1) errorMessage.textContent = "Drop one file at a time.";
    if (event.dataTransfer.files.length === 1) (input.files = event.dataTransfer.files), submitFile();
  };
}

function initAuditForm(form) {
  let timer, latestRequest;
  async function refreshPreview() {
    const request = (latestRequest = fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }));
    const rendered = new DOMParser().parseFromString(await (await request).text(), "text/html");
    if (request !== latestRequest) return;
    for (const element of rendered.querySelectorAll("[data-live]")) document.getElementById(element.id)?.replaceWith(element);
  }
  form.oninput = ({ target }) => {
    target.closest(".field")?.classList.remove("unresolved");
    clearTimeout(timer);
    timer = setTimeout(refreshPreview, 300);
  };
  form.onchange = ({ target }) => {
    // Another table has other columns to choose from.
    if (target.closest(".table")) (form.action = `${form.action.split("#")[0]}#${target.closest("section").id}`), form.submit();
    if (!target.files?.length) return;
    const errorMessage = findElement(".error-message[role=alert]", target.closest("section"));
    uploadFile(target.files[0]).then(
      (id) => ((form.elements.table.value = id), findElement(`[name=add][value=${target.dataset.list}]`).click()),
      (problem) => (errorMessage.textContent = problem.detail),
    );
  };
  for (const button of form.querySelectorAll(".from-file")) button.hidden = false;
  findElement("#refresh").hidden = true;
  const copyButton = findElement("#copy");
  copyButton.hidden = !navigator.clipboard;
  copyButton.onclick = () => navigator.clipboard.writeText(findElement("#spec").textContent).then(() => (copyButton.textContent = "Copied"));
  findElement("[aria-invalid=true]")?.focus();
}

async function pollJob(bar) {
  for (;;) {
    const response = await fetch(`/v1/audits/${bar.dataset.job}?wait=0.5`).catch(() => null);
    // The service may be restarting. The audit resumes afterwards.
    if (!response || response.status >= 500) {
      await new Promise((resolve) => setTimeout(resolve, 2000));
      continue;
    }
    const { status, progress } = await response.json();
    if (status !== "queued" && status !== "running") return location.reload();
    bar.value = progress;
    findElement("#state").textContent = status === "queued" ? "Queued" : `${Math.floor(100 * progress)}% done`;
  }
}

// The back/forward cache restores a page without a request, even after its session has ended. So a
// page is cached without its body, which returns only if the browser still has access to its project.
const { body } = document;
onpagehide = ({ persisted }) => persisted && body.remove();
onpageshow = async ({ persisted }) => {
  if (!persisted) return;
  const headers = { "X-Fanobound-Project": project };
  const response = project && (await fetch("/v1/datasets?limit=1", { headers }).catch(() => null));
  response?.ok ? document.documentElement.append(body) : location.reload();
};

for (const [selector, initialize] of [["#upload", initUploadForm], ["form#audit", initAuditForm], ["[data-job]", pollJob]]) {
  if (findElement(selector)) initialize(findElement(selector));
}
