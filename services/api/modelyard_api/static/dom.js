// The only way that anything reaches the page: as elements and text nodes, never as markup.

/** An element. Attributes such as `onclick` are listeners, and false ones are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The security policy forbids a style attribute, but not the same thing set from a script.
    else if (name === "style") element.style.cssText = value;
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replace an element's children. Focus goes to whatever now has the same `data-key`. */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return element;
}

/** A `fill` that keeps the reader's selection and scroll for as long as the data is the same. */
export function refiller(element, render) {
  let shown;
  return (data) => {
    const latest = JSON.stringify(data);
    if (latest !== shown) fill(element, render(data));
    shown = latest;
  };
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false;
}
