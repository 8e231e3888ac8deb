// Headless Chromium. Each line of stdin is a function's body, as JSON, and gets one line in answer.
// Arguments: the folder with Playwright and axe, the browser, and the folder for screenshots.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [tools, executablePath, screenshots] = process.argv.slice(2);
const require = createRequire(`${tools}/`);
// This name stands for a coordinator on another device.
const args = ["--host-resolver-rules=MAP mini.example 127.0.0.1"];
const browser = await require("playwright-core").chromium.launch({ executablePath, args });
const context = await browser.newContext({
  viewport: { width: 1200, height: 800 },
  reducedMotion: "reduce",
  hasTouch: true,
  timezoneId: "Asia/Kolkata",
});
context.setDefaultTimeout(90_000);
const page = await context.newPage();

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
page.on("request", (request) => /^(blob:)?http:\/\/(127\.0\.0\.1|mini\.example):/.test(request.url()) || faults.push(request.url()));
page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));

// A string would match in any case, and so find "paused" in the buttons Pause and Drain.
const literally = (text) => new RegExp(text.replace(/[^\w ]/g, "\\$&"));
const see = (text, within = page) => within.getByText(literally(text)).first().waitFor();
const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const go = (name, within = page) => within.getByRole("link", { name }).first().click();
const region = (name) => page.getByRole("region", { name, exact: true });

// A link to the address `hash`, once the page has drawn that.
const open = (hash) =>
  page.evaluate((hash) => ((location.hash = hash), new Promise((done) => setTimeout(done))), hash);
// Playwright waits for as long as a button is off.
const tap = (name, within = page) => within.getByRole("button", { name, exact: true }).tap();
const title = (text) => page.locator("h2").getByText(literally(text)).first().waitFor();

// At both widths and in both themes: a screenshot, no sideways scrolling, and nothing that axe minds.
async function inspect(name) {
  await page.evaluate(require("axe-core").source);
  const size = page.viewportSize();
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
    // The whole page would have the dock in its middle.
    const fullPage = (await page.locator(".dock").count()) === 0;
    await page.screenshot({ path: `${screenshots}/${view}.png`, fullPage });
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
      faults.push(`${view} is too wide`);
    const { violations } = await page.evaluate(() => axe.run({ preload: false }));
    faults.push(...violations.map((violation) => `${view}: ${violation.id} at ${violation.nodes[0].html}`));
  }
  await page.setViewportSize(size);
}

// As quick hands on a slow machine: the page draws nothing until `deeds` is over.
async function withinOneFrame(deeds) {
  const request = await page.evaluateHandle(() => requestAnimationFrame);
  await page.evaluate(() => void (requestAnimationFrame = () => 0));
  await deeds();
  await page.evaluate((original) => ((requestAnimationFrame = original), dispatchEvent(new Event("redraw"))), request);
}

const words = { page, see, press, tap, go, open, title, region, inspect, withinOneFrame };
const AsyncFunction = inspect.constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const run = async () => new AsyncFunction(...Object.keys(words), JSON.parse(line))(...Object.values(words));
  const value = await run().catch(async (error) => void faults.push(error.message, await page.innerText("body")));
  console.log(JSON.stringify({ value: value ?? null, faults: faults.splice(0) }));
}
await browser.close();
