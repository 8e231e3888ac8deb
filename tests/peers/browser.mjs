// Headless Chromium. Each line of stdin is a function's body, as JSON, and gets one line in answer.
// Arguments: the folder with Playwright and axe, the browser, and the folder for screenshots.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [tools, executablePath, screenshots] = process.argv.slice(2);
const require = createRequire(`${tools}/`);
const browser = await require("playwright-core").chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, reducedMotion: "reduce" });
page.setDefaultTimeout(90_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
page.on("request", (request) => request.url().replace(/^blob:/, "").startsWith("http://127.0.0.1:") || faults.push(request.url()));
page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));

// A string would match in any case, and so find "paused" in the buttons Pause and Drain.
const literally = (text) => new RegExp(text.replace(/[^\w ]/g, "\\$&"));
const see = (text, within = page) => within.getByText(literally(text)).first().waitFor();
const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const go = (name, within = page) => within.getByRole("link", { name }).first().click();
const region = (name) => page.getByRole("region", { name, exact: true });

// At both widths and in both themes: a screenshot, no sideways scrolling, and nothing that axe minds.
async function inspect(name) {
  await page.evaluate(require("axe-core").source);
  for (const [width, colorScheme] of [
    [390, "dark"],
    [390, "light"],
    [1200, "dark"],
    [1200, "light"],
  ]) {
    const view = `${name}-${width}-${colorScheme}`;
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    await page.screenshot({ path: `${screenshots}/${view}.png`, fullPage: true });
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
      faults.push(`${view} is too wide`);
    const { violations } = await page.evaluate(() => axe.run({ preload: false }));
    faults.push(...violations.map((violation) => `${view}: ${violation.id} at ${violation.nodes[0].html}`));
  }
}

// As quick hands on a slow machine: the page draws nothing until `deeds` is over.
async function withinOneFrame(deeds) {
  const request = await page.evaluateHandle(() => requestAnimationFrame);
  await page.evaluate(() => void (requestAnimationFrame = () => 0));
  await deeds();
  await page.evaluate((original) => ((requestAnimationFrame = original), dispatchEvent(new Event("redraw"))), request);
}

const words = { page, see, press, go, region, inspect, withinOneFrame };
const AsyncFunction = inspect.constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const run = async () => new AsyncFunction(...Object.keys(words), JSON.parse(line))(...Object.values(words));
  const value = await run().catch(async (error) => void faults.push(error.message, await page.innerText("body")));
  console.log(JSON.stringify({ value: value ?? null, faults: faults.splice(0) }));
}
await browser.close();
