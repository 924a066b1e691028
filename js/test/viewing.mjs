import { spawn } from "node:child_process";
import { once } from "node:events";
import { after } from "node:test";

/** Starts `boundpack view` in the folder, and gives its address. */
export async function view(folder, ...words) {
  const command = ["-m", "boundpack", "view", "--no-browser", ...words];
  const child = spawn("python", command, { cwd: folder, stdio: ["ignore", "pipe", "ignore"] });
  after(() => child.kill());
  const ended = once(child, "exit").then(() => ["it has ended"]);
  const [line] = await Promise.race([once(child.stdout, "data"), ended]);
  return /http:\S+/.exec(line)[0];
}

/** Until the page has drawn all that is in view. */
export async function settled(page) {
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(resolve)));
  await page.locator('body[aria-busy="false"]').waitFor();
}

/** The page collects what goes wrong in it, in `faults`. */
export async function visit(browser, url, viewport = { width: 1100, height: 800 }) {
  const page = await browser.newPage({ viewport });
  page.setDefaultTimeout(15_000);
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.message));
  await page.goto(url);
  await settled(page);
  return page;
}
