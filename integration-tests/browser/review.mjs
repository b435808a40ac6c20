// Works through the review pages by keyboard. Arguments: their URL and a token.
import assert from "node:assert/strict";
import { activate, look, type, visit } from "./support.mjs";

const [url, token] = process.argv.slice(2);
const REASON = "The user said $1,200.";

await visit(url, async (page) => {
  await look(page, "sign-in");
  await type(page, "token", `${token}\n`);
  await page.getByText("There are more").waitFor();
  await look(page, "queue");
  await activate(page, "link", "Next page");
  await type(page, "Search", "initech\n");
  await page.getByText("1 shown").waitFor();

  await activate(page, "link", /Pay 9200/);
  assert.equal(await page.locator("img").count(), 0);
  await page.getByText("<U+202E>45").waitFor();
  const gaps = await page.locator(".user pre").last().evaluate((text) => {
    const range = text.ownerDocument.createRange();
    range.selectNodeContents(text);
    const [line, box] = [range.getClientRects()[0], text.getBoundingClientRect()];
    return { left: line.left - box.left, right: box.right - line.right };
  });
  assert(gaps.right < gaps.left, "Arabic starts at the right");
  await type(page, "Your reason", REASON);
  await look(page, "hold");
  const colour = (name) => page.getByRole("button", { name }).evaluate((button) => globalThis.getComputedStyle(button).backgroundColor);
  assert.notEqual(await colour("Approve"), await colour("Reject"));

  await activate(page, "button", "Show masked values");
  await page.context().clearCookies();
  await activate(page, "button", "Approve");
  await page.getByText("your vote was not cast").waitFor();
  await type(page, "token", `${token}\n`);
  assert.equal(await page.getByLabel("Your reason").inputValue(), REASON);
  await activate(page, "button", "Approve");
  await type(page, "Your reason", "I meant to reject it.");
  await look(page, "approved");
  await activate(page, "button", "Take my approval back");
  await type(page, "Your reason", REASON);
  await activate(page, "button", "Reject");
  await page.getByText("Your rejection is recorded").waitFor();
  await activate(page, "link", "Back to the list");
  assert.equal(await page.getByLabel("Search").inputValue(), "initech");

  await activate(page, "link", "History");
  await look(page, "history");
  await activate(page, "link", "Trends");
  await look(page, "trends");
  await activate(page, "link", "value_mismatch");
  await look(page, "decisions");
  await activate(page, "link", /issued your refund/);
  await activate(page, "button", "Mark as correct");
  await page.getByText("Marked as correct").waitFor();
  await look(page, "verdict");
  await activate(page, "link", "Sample");
  await look(page, "sample");
  await activate(page, "button", "Sign out");
  await page.getByLabel("token").waitFor();
});
