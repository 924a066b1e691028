import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const GOLDEN = join(ROOT, "tests/compat/golden");

export const golden = (name) => readFileSync(join(GOLDEN, name));
export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "boundpack-"));
  after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Runs a script in the folder, and gives what it prints as JSON. */
export function python(folder, script) {
  const start = "import json, numpy as np, boundpack as bp\n";
  const options = { cwd: folder, encoding: "utf8", maxBuffer: 1 << 28 };
  return JSON.parse(execFileSync("python", ["-c", start + script], options) || "null");
}

const TYPES = {
  ".html": "text/html",
  ".mjs": "text/javascript",
  ".js": "text/javascript",
  ".css": "text/css",
};

/** A plain web server on loopback. `mounts` maps the starts of paths to folders. */
export async function serve(mounts, { ranges = true, tamper = (bytes) => bytes } = {}) {
  const served = { bytes: 0, paths: [] };
  const server = createServer((request, response) => {
    const path = decodeURIComponent(new URL(request.url, served.url).pathname);
    const mount = Object.keys(mounts).find((it) => path.startsWith(it));
    const file = join(mounts[mount], path.slice(mount.length) || "index.html");
    const stat = statSync(file, { throwIfNoEntry: false });
    if (!stat?.isFile()) return response.writeHead(404).end();
    const headers = { "Content-Type": TYPES[extname(file)] ?? "", ETag: `"${stat.mtimeMs}"` };
    let bytes = readFileSync(file);
    const range = ranges && /bytes=(\d*)-(\d*)/.exec(request.headers.range ?? "");
    if (range) {
      const start = range[1] ? Number(range[1]) : stat.size - range[2];
      if (start >= stat.size) return response.writeHead(416).end();
      bytes = bytes.subarray(start, range[1] ? Number(range[2]) + 1 : undefined);
      headers["Content-Range"] = `bytes ${start}-${start + bytes.length - 1}/${stat.size}`;
    }
    served.bytes += bytes.length;
    served.paths.push(path);
    response.writeHead(range ? 206 : 200, headers).end(tamper(bytes));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  server.unref();
  served.url = `http://127.0.0.1:${server.address().port}`;
  return served;
}

export async function launchChromium(...flags) {
  const { chromium } = await import("playwright-core");
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic", ...flags] });
  after(() => browser.close());
  return browser;
}
