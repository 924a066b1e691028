// The half of benchmarks/javascript.py that runs in Node. It prints JSON.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { decompress } from "boundpack";

/** The least seconds, once the engine has optimised the module. */
async function decode(path) {
  const bytes = readFileSync(path);
  const times = [];
  for (const begun = performance.now(); times.length < 7 || performance.now() - begun < 700; ) {
    const start = performance.now();
    await decompress(bytes);
    times.push(performance.now() - start);
  }
  return Math.min(...times) / 1000;
}

/** Seconds to start the server, to the first tile and to the last; and the bytes of chunks. */
async function view(python, store) {
  const { chromium } = await import("playwright-core");
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  const begun = performance.now();
  const server = spawn(python, ["-m", "boundpack", "view", "--no-browser", store]);
  try {
    const [url] = /http:\S+/.exec(await once(server.stdout, "data"));
    const start = performance.now() - begun;
    let fetched = 0;
    page.on("response", (it) => {
      if (it.url().includes("/chunks/")) fetched += Number(it.headers()["content-length"]);
    });
    await page.goto(url);
    await page.locator('body[aria-busy="false"]').waitFor({ timeout: 0 });
    const times = await page.evaluate(() => [
      performance.getEntriesByName("first picture")[0].startTime,
      performance.now(),
    ]);
    return [...[start, ...times].map((it) => it / 1000), fetched];
  } finally {
    server.kill();
    await browser.close();
  }
}

const [check, ...words] = process.argv.slice(2);
console.log(JSON.stringify(await { decode, view }[check](...words)));
