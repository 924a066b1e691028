// Bundles the TypeScript into dist/, which is committed so that an install needs no toolchain.
import { writeFile } from "node:fs/promises";
import { build } from "esbuild";

const shared = { bundle: true, format: "esm", target: "es2022", logLevel: "warning" };
await build({ ...shared, entryPoints: ["src/index.ts"], outfile: "dist/boundpack.mjs" });
await writeFile("dist/boundpack.d.mts", 'export * from "./types/index.js";\n');
