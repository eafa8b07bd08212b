// The settings dialog. Its form holds the values, and each change is stored at once.
import { element } from "./dom.js";
import { storedSettings } from "./storage.js";

const dialog = document.getElementById("settings");
const form = dialog.querySelector("form");
const fields = [...form.elements].filter((field) => field.name);

export const setting = (name) => form.elements[name].value;

// The sampling fields that are filled in, by their names in a request.
export function sampling() {
  const filled = fields.filter((field) => field.type === "number" && field.value !== "");
  return Object.fromEntries(filled.map((field) => [field.name, field.valueAsNumber]));
}

export function openSettings(fieldName = "system") {
  dialog.showModal();
  form.elements[fieldName].focus();
}

// If a value is not valid, opens the dialog at it and returns false.
export function checkSettings() {
  if (form.checkValidity()) {
    return true;
  }
  dialog.showModal();
  return form.reportValidity();
}

export function offerModels(names) {
  const chosen = setting("model") || storedSettings.load().model;
  form.elements.model.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
  form.elements.model.value = names.includes(chosen) ? chosen : names[0];
}

function applyTheme() {
  document.documentElement.dataset.theme = setting("theme");
}

export function startSettings(onClose) {
  const stored = storedSettings.load();
  for (const field of fields) {
    field.value = typeof stored[field.name] === "string" ? stored[field.name] : "";
  }
  applyTheme();

  // Only the field that changed is written, so that two tabs do not undo each other.
  const store = ({ target }) => {
    storedSettings.save({ ...storedSettings.load(), [target.name]: target.value });
    applyTheme();
  };
  form.addEventListener("input", store);
  form.addEventListener("change", store);
  dialog.addEventListener("close", onClose);
}
