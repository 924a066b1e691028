// Bundles the TypeScript into dist/, which is committed so that an install needs no toolchain.
import { copyFile, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

for (const name of await readdir("dist"))
  if (name !== "boundpack.wasm") await rm(`dist/${name}`, { recursive: true });

const shared = { bundle: true, format: "esm", target: "es2022", logLevel: "warning" };
await build({ ...shared, entryPoints: ["src/index.ts"], outfile: "dist/boundpack.mjs" });
// It has its own copy of the package, since many web servers know no .mjs.
const { metafile } = await build({
  ...shared,
  metafile: true,
  entryPoints: { viewer: "viewer/main.ts", worker: "viewer/worker.ts" },
  outdir: "dist",
  splitting: true,
  minify: true,
  chunkNames: "viewer-[name]-[hash]",
  external: ["numcodecs/*"],
});
for (const name of ["index.html", "viewer.css"]) await copyFile(`viewer/${name}`, `dist/${name}`);
await writeFile("dist/boundpack.d.mts", 'export * from "./types/index.js";\n');

const bundled = Object.keys(metafile.inputs).flatMap(
  (it) => /^node_modules\/(@.+?\/)?[^/]+/.exec(it)?.[0] ?? [],
);
const notices = [
  "boundpack.wasm holds parts of musl and Emscripten (MIT), and of LLVM's runtimes (Apache-2.0 WITH LLVM-exception).\n",
];
for (const folder of new Set(bundled.sort())) {
  const { name, license } = JSON.parse(await readFile(`${folder}/package.json`));
  const file = (await readdir(folder)).find((it) => /^licen[cs]e/i.test(it));
  notices.push(
    `The viewer holds ${name} (${license}).\n\n${file ? await readFile(`${folder}/${file}`) : ""}`,
  );
}
await writeFile("dist/NOTICES.txt", notices.join("\n"));
