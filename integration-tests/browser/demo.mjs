// Approves the demo's payment. Arguments: the review page's URL and a token.
import { activate, type, visit } from "./support.mjs";

await visit(process.argv[2], async (page) => {
  await type(page, "token", `${process.argv[3]}\n`);
  await activate(page, "link", /Pay 5000/);
  await type(page, "Your reason", "It matches the purchase order.");
  await activate(page, "button", "Approve");
  await page.getByText("Your approval is recorded").waitFor();
});
