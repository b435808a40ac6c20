// Uses the report of 10,000 runs in the file given.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { look, visit } from "./support.mjs";

await visit(pathToFileURL(process.argv[2]).href, async (page) => {
  await page.getByText("100 of 10000 shown").waitFor();
  for (const key of "jjk") await page.keyboard.press(key);
  const open = page.locator("details.card[open]");
  assert.match(await open.locator("mark").textContent(), /issued your refund/);
  await open.getByRole("link", { name: "call 2" }).click();
  assert.match(await page.locator(":target").textContent(), /create_refund/);
  await open.getByText("Copy id").click();
  await open.getByText("Copy id: done").waitFor();
  await page.locator("canvas").hover();
  assert.match(await page.locator("#tooltip").textContent(), / ms\./);

  await page.getByLabel("Search").pressSequentially("get_order_details");
  await page.getByText("100 of 104 shown").waitFor();
  await page.getByLabel("Outcome").selectOption("allowed");
  await page.getByText("0 of 0 shown").waitFor();
  for (const go of [() => page.goBack(), () => page.reload()]) {
    await go();
    await page.getByText("100 of 104 shown").waitFor();
    assert.equal(await page.getByLabel("Outcome").inputValue(), "");
  }
  await page.getByLabel("Search").fill("<img src");
  await page.getByText("100 of 9896 shown").waitFor();
  await page.locator("summary").first().click();
  await page.getByText("Hi <img src=x>").waitFor();

  await page.getByLabel("Search").fill("_9991");
  await page.locator("summary").click();
  await look(page, "report");
  await page.emulateMedia({ media: "print" });
  assert.equal(await page.getByLabel("Search").isVisible(), false);
  assert.equal(await page.locator("mark").evaluate((mark) => globalThis.getComputedStyle(mark).textDecorationLine), "underline");
});
