// Makes the page's nodes. A string given to these always becomes text, never markup.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Browsers offer their clipboard only to localhost and HTTPS, and a server on the local network is neither.
async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
    return;
  }
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!isCopied) {
    throw new Error("the browser refused to copy");
  }
}

export function copyButton(getText) {
  const button = element("button", { type: "button", className: "small copy" }, "Copy");
  button.addEventListener("click", async () => {
    button.textContent = await copy(getText()).then(() => "Copied", () => "Could not copy");
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  return button;
}
