// Paginates each variant, so that every page has its student's name in the header, and duplex
// printing never puts two students on one sheet. CSS alone cannot do this.

/** Insert an empty page with the same header after `page`, and return it. @param {Element} page */
function insertPageAfter(page) {
  const newPage = /** @type {Element} */ (page.cloneNode());
  newPage.append(page.children[0].cloneNode(true));
  page.after(newPage);
  return newPage;
}

/**
 * Return the element before which `page` must break, if any. The first element never moves, however tall.
 * @param {Element} page
 */
function findPageBreak(page) {
  const pageBottom = page.getBoundingClientRect().top + parseFloat(getComputedStyle(page).minHeight);
  const elements = [...page.querySelectorAll(":scope > :not(header, .answers), fieldset")];
  const overflowing = elements.find((element) => element.getBoundingClientRect().bottom > pageBottom);
  const rowTop = overflowing?.getBoundingClientRect().top ?? 0;
  const rowStart = elements.findIndex((element) => element.getBoundingClientRect().top >= rowTop);
  const breakIndex = rowStart - Number(elements[rowStart - 1]?.tagName === "H2"); // keep with its heading
  return overflowing && breakIndex > 0 ? elements[breakIndex] : undefined;
}

/** Move `element` and its successors to a new page, and return that page. @param {Element} page @param {Element} element */
function moveToNewPage(page, element) {
  const range = new Range();
  range.setStartBefore(element);
  range.setEnd(page, page.childNodes.length);
  const newPage = insertPageAfter(page);
  newPage.append(range.extractContents());
  return newPage;
}

// Measuring all pages before changing any avoids a reflow for each page, which matters for 500 variants.
let pages = [...document.querySelectorAll(".page")];
while (pages.length) {
  const pageBreaks = pages.map(findPageBreak);
  pages = pages.flatMap((page, index) => (pageBreaks[index] ? [moveToNewPage(page, pageBreaks[index])] : []));
}
for (const variant of document.querySelectorAll(".two-sided")) {
  if (variant.children.length % 2) insertPageAfter(variant.children[variant.children.length - 1]);
}
