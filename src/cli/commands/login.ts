import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { Command } from "commander";
import { printable } from "../../util/log.js";
import { messageOf } from "../../util/fault.js";
import type { LoggedOut, Progress } from "../../routes/login.js";
import { type Common, rest, withQuery } from "../daemon/client.js";
import { show } from "../output.js";

interface Flags extends Common {
  session?: string;
  workspace?: string;
  browser?: boolean;
}

const command = (name: string, description: string) =>
  new Command(name)
    .description(description)
    .argument("<server>", "its name")
    .option("--session <id>", "the session that has the server")
    .option("--workspace <dir>", "the folder that has the server; by default the current one")
    .option("--json", "print the result as JSON");

export const login = (): Command =>
  command("login", "log in to a remote server, for every agent")
    .option("--no-browser", "only print the address")
    .action(async (server: string, flags: Flags) => {
      const begun = await rest<Progress>(flags, "POST", "/api/login", targetOf(server, flags));
      const done = begun.status === "done" ? begun : await attend(begun, flags);
      show(flags.json, done, () => [`Logged in to ${done.server}.`]);
    });

export const logout = (): Command =>
  command("logout", "forget the login to a remote server").action(async (server: string, flags: Flags) => {
    const done = await rest<LoggedOut>(flags, "POST", "/api/logout", targetOf(server, flags));
    show(flags.json, done, () => [
      `Logged out of ${done.server}${done.revoked ? ", and its tokens are revoked" : ""}.`,
    ]);
  });

function targetOf(server: string, { session, workspace = existsSync(".mcp.json") ? "." : undefined }: Flags) {
  return { server, sessionId: session, workspace: workspace && resolve(workspace) };
}

const say = (text: string) => console.error(printable(text));

/** Waits until the browser has reached the daemon, or the user has pasted where it went. */
async function attend({ server, url = "", state }: Progress, flags: Flags): Promise<Progress> {
  say(`To log in to ${server}, open:\n\n  ${url}\n`);
  if (flags.browser && hasBrowser() && /^https?:\/\//.test(url)) {
    const { default: open } = await import("open");
    await open(url).catch((error: unknown) => say(`No browser could be opened: ${messageOf(error)}`));
  }
  say("If the browser is on another machine, it ends on a page that does not load. Paste that page's address here.");
  const lines = createInterface({ input: process.stdin }).on("line", (redirect) => {
    if (!redirect.trim()) return;
    // An address of this attempt ends it, which the wait below reports.
    if (new URLSearchParams(/\?([^#\s]*)/.exec(redirect)?.[1]).get("state") === state)
      rest(flags, "POST", "/api/login", { server, redirect }).catch(() => {});
    else say("That is not the address that this login ended on. Paste all of it.");
  });
  try {
    for (;;) {
      const progress = await rest<Progress>(flags, "GET", withQuery("/api/login", { state }));
      if (progress.status === "done") return progress;
    }
  } finally {
    lines.close();
    process.stdin.destroy();
  }
}

function hasBrowser(): boolean {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY, WSL_DISTRO_NAME, SSH_CONNECTION } = process.env;
  if (["darwin", "win32"].includes(process.platform)) return !SSH_CONNECTION;
  return Boolean(BROWSER || DISPLAY || WAYLAND_DISPLAY || WSL_DISTRO_NAME);
}
