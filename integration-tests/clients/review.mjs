// Approves the demo's payment. Arguments: the review page's URL and a token. SCREENSHOTS names a folder for pictures.
import assert from "node:assert/strict";
import { join } from "node:path";
import { launch } from "./browser.mjs";

const [url, token] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1100, height: 600 } });
const refusals = [];
page.on("console", (message) => message.text().includes("Content Security Policy") && refusals.push(message.text()));

async function look(name) {
  await page.waitForLoadState();
  for (const [width, colorScheme] of [[360, "dark"], [1100, "light"]]) {
    await page.setViewportSize({ width, height: 600 });
    await page.emulateMedia({ colorScheme });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, `${name} scrolls sideways`);
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: true });
  }
}

async function tabTo(locator) {
  await locator.waitFor();
  for (let presses = 0; !(await locator.evaluate((element) => element.matches(":focus"))); presses++) {
    assert(presses < 20, "it cannot be reached by keyboard");
    await page.keyboard.press("Tab");
  }
}

async function activate(role, name) {
  await tabTo(page.getByRole(role, { name }).first());
  await page.keyboard.press("Enter");
}

try {
  await page.goto(url);
  await tabTo(page.getByLabel("token"));
  await page.keyboard.type(`${token}\n`);
  await page.getByText("Waiting for review").waitFor();
  await look("queue");

  await activate("link", /Pay 5000/);
  await tabTo(page.getByLabel("Your reason"));
  await page.keyboard.type("It matches the purchase order.");
  await look("hold");
  await activate("button", "Approve");
  await page.getByText("approved at").waitFor();

  await activate("link", "Decisions");
  await activate("button", "Mark as a false alarm");
  await page.getByText("Marked as a false alarm", { exact: true }).waitFor();
  await look("decisions");
  assert.deepEqual(refusals, []);
} finally {
  await browser.close();
}
