// Uses the dashboard in the file given. SCREENSHOTS names a folder for a picture.
import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { launch } from "./browser.mjs";

const browser = await launch();
try {
  const page = await browser.newPage({ viewport: { width: 1100, height: 1300 }, permissions: ["clipboard-read", "clipboard-write"] });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("request", (request) => request.url().startsWith("file:") || faults.push(request.url()));
  await page.goto(pathToFileURL(process.argv[2]).href);
  await page.getByText("100 of 10000 shown").waitFor();

  for (const key of "jjk") await page.keyboard.press(key);
  const open = page.locator("details[open]");
  assert.equal(await open.count(), 1);
  assert.match(await open.locator("mark").first().textContent(), /I sent the email/);
  assert.equal(await page.locator("img").count(), 0);
  await open.getByText("Copy id").click();
  await open.getByText("Copy id: done").waitFor();
  await page.locator("canvas").hover();
  assert.match(await page.locator("#tooltip").textContent(), / ms\./);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, "dashboard.png") });

  await page.getByLabel("Status").selectOption("failed");
  await page.getByText("100 of 104 shown").waitFor();
  await page.getByLabel("Search").fill("_9991");
  await page.getByText("1 of 1 shown").waitFor();
  await page.emulateMedia({ media: "print" });
  assert.equal(await page.getByLabel("Search").isVisible(), false);
  await page.setViewportSize({ width: 360, height: 600 });
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
