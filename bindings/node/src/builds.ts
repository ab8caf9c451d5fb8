/**
 * Finding the native module and the command for this platform.
 *
 * A package that was packed in a checkout has them beside this file. A released one depends on a package for each
 * platform, of which npm installs only the one that fits.
 */

import { dirname, join } from "node:path";

/** Each name is spelled out, for the tools that trace which files a deployment needs. */
const RELEASED: Record<string, () => string> = {
  "darwin-arm64": () => require.resolve("chatledger-darwin-arm64"),
  "darwin-x64": () => require.resolve("chatledger-darwin-x64"),
  "linux-arm64-gnu": () => require.resolve("chatledger-linux-arm64-gnu"),
  "linux-x64-gnu": () => require.resolve("chatledger-linux-x64-gnu"),
  "win32-x64-msvc": () => require.resolve("chatledger-win32-x64-msvc"),
};

export const PLATFORMS: string[] = Object.keys(RELEASED);

const BUILD_IT = "build the package from a checkout of chatledger, with `npm ci && npm pack` in bindings/node";

/** Named as napi packages name it. */
export function thisPlatform(): string {
  const { platform, arch } = process;
  if (platform === "win32") return `win32-${arch}-msvc`;
  if (platform !== "linux") return `${platform}-${arch}`;
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  return `linux-${arch}-${header.glibcVersionRuntime ? "gnu" : "musl"}`;
}

function pathIfThere(resolve: (() => string) | undefined): string | undefined {
  try {
    return resolve?.();
  } catch {
    return undefined;
  }
}

function addonPath(): string {
  // Asking which C library this is can take long, so that is left for the errors.
  const released = PLATFORMS.find((name) => name.startsWith(`${process.platform}-${process.arch}`)) ?? "";
  const path = pathIfThere(() => require.resolve("./chatledger.node")) ?? pathIfThere(RELEASED[released]);
  if (path !== undefined) return path;

  const platform = thisPlatform();
  throw new Error(
    PLATFORMS.includes(platform)
      ? `chatledger needs the package chatledger-${platform}, which is not installed. Install chatledger again on ` +
          "this platform with its optional dependencies, and leave it out of any bundle."
      : `chatledger has no build for ${platform}, only for ${PLATFORMS.join(", ")}. You can ${BUILD_IT}.`,
  );
}

export function loadAddon(): unknown {
  const path = addonPath();
  try {
    return require(path);
  } catch (cause) {
    const message = `${path} does not load on this ${thisPlatform()}. If it was built for another system, ${BUILD_IT}.`;
    throw new Error(message, { cause });
  }
}

export function commandPath(): string {
  return join(dirname(addonPath()), process.platform === "win32" ? "chatledger.exe" : "chatledger");
}
