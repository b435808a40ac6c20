// Prints the auditor's report in the file given.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { look, pictureAt, visit } from "./support.mjs";

// A4 without the page's margins, in CSS pixels.
const PRINTABLE = 688;

await visit(pathToFileURL(process.argv[2]).href, async (page) => {
  await look(page, "auditor");
  await page.emulateMedia({ media: "print" });
  await page.setViewportSize({ width: PRINTABLE, height: 1000 });
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), PRINTABLE);
  const pdf = await page.pdf({ preferCSSPageSize: true, path: pictureAt("auditor.pdf") });
  assert.match(pdf.toString("latin1"), /MediaBox \[0 0 59[45][.\d]* 84[12]/);
});
