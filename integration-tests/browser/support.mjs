// What the browser tests share. SCREENSHOTS names a folder for pictures.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";

const installed = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const PHONE = 360;

export const pictureAt = (name) => process.env.SCREENSHOTS && join(process.env.SCREENSHOTS, name);

// Fails if a script throws, the content security policy refuses something, or another origin is asked.
export async function visit(url, use) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? installed.find(existsSync) });
  try {
    const page = await browser.newPage({ viewport: { width: 1100, height: 700 }, permissions: ["clipboard-read", "clipboard-write"] });
    page.setDefaultTimeout(90_000);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error));
    page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()));
    await page.goto(url);
    await use(page);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

export async function look(page, name) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [width, colorScheme] of [[PHONE, "dark"], [1100, "light"]]) {
    await page.setViewportSize({ width, height: 700 });
    await page.emulateMedia({ colorScheme });
    const path = pictureAt(`${name}-${colorScheme}.png`);
    if (path) await page.screenshot({ path, fullPage: true });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, `${name} scrolls sideways`);
    const { violations } = await page.evaluate("axe.run({ preload: false, rules: { 'target-size': { enabled: true } } })");
    assert.deepEqual(violations.map(({ id, nodes }) => `${name}: ${id}: ${nodes[0].html}`), []);
    if (width === PHONE) {
      const controls = page.locator("nav a, button, .button, select, summary").filter({ visible: true });
      const heights = await controls.evaluateAll((all) => all.map((control) => control.offsetHeight));
      assert(Math.min(...heights) >= 44, `${name} has a control too small for a finger`);
    }
  }
}

export async function tabTo(locator) {
  await locator.waitFor();
  for (let presses = 0; !(await locator.evaluate((element) => element.matches(":focus"))); presses++) {
    assert(presses < 80, "it cannot be reached by keyboard");
    await locator.page().keyboard.press("Tab");
  }
}

export async function type(page, label, text) {
  await tabTo(page.getByLabel(label));
  await page.keyboard.type(text);
}

// Follows a link or presses a button, and waits for the page that it leads to.
export async function activate(page, role, name) {
  await tabTo(page.getByRole(role, { name }).first());
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}
