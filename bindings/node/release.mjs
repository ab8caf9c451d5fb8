// Packs what `build.mjs` has made in the form that is published: `node release.mjs DIRECTORY`.
//
// It writes two tarballs. One has the native module and the command for this platform. The other is the same on every
// platform: it has the JavaScript, and all the platforms' packages as optional dependencies.

import { execSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { commandPath, PLATFORMS, thisPlatform } from "./dist/builds.js";

const destination = resolve(process.argv[2]);
const { scripts: _scripts, devDependencies: _tools, ...manifest } = JSON.parse(readFileSync("package.json", "utf8"));
const { version, license, engines } = manifest;
const platform = thisPlatform();
if (!PLATFORMS.includes(platform)) throw new Error(`${platform} is not among the platforms in src/builds.ts`);

function pack(packageJson, copyFiles) {
  const dir = mkdtempSync(join(tmpdir(), "chatledger-"));
  writeFileSync(join(dir, "package.json"), `${JSON.stringify(packageJson, null, 2)}\n`);
  cpSync("LICENSE", join(dir, "LICENSE"));
  copyFiles(dir);
  mkdirSync(destination, { recursive: true });
  const env = { ...process.env, npm_config_pack_destination: destination };
  execSync("npm pack --loglevel error", { cwd: dir, env, stdio: "inherit" });
  rmSync(dir, { recursive: true });
}

const native = ["chatledger.node", basename(commandPath())];

pack(
  {
    name: `chatledger-${platform}`,
    version,
    description: `The native module and the command of chatledger, for ${platform}`,
    license,
    engines,
    os: [process.platform],
    cpu: [process.arch],
    libc: process.platform === "linux" ? ["glibc"] : undefined,
    main: "chatledger.node",
    // Yarn would otherwise keep it in an archive, from which nothing can run.
    preferUnplugged: true,
  },
  (dir) => native.forEach((name) => cpSync(join("dist", name), join(dir, name))),
);

pack(
  {
    ...manifest,
    bin: { chatledger: "dist/command.js" },
    optionalDependencies: Object.fromEntries(PLATFORMS.map((name) => [`chatledger-${name}`, version])),
  },
  (dir) => {
    cpSync("README.md", join(dir, "README.md"));
    cpSync("dist", join(dir, "dist"), { recursive: true, filter: (path) => !basename(path).startsWith("chatledger") });
  },
);
