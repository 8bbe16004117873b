// Helpers for building the page. Strings only ever become text nodes, so a text or a label cannot add markup.

/** The page's elements, by id. */
export const part = Object.fromEntries([...document.querySelectorAll("[id]")].map((each) => [each.id, each]));

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export const percent = (share, decimals = 1) => `${(100 * share).toFixed(decimals)}%`;
