import type { Command } from "commander";
import { splitGlobs } from "../../mounts/policy/globs.js";
import type { CreatedToken, TokenSummary } from "../../routes/tokens.js";
import { checkTokenName } from "../../state/tokens.js";
import { realFolder } from "../../util/paths.js";
import { printable } from "../../util/printable.js";
import { command } from "../command.js";
import { api, get, post } from "../daemon/client.js";
import { ensureDaemon } from "../daemon/ensure.js";
import { unmatchedGlobsOf } from "../daemon/token-tools.js";
import { tokenOf } from "../daemon/token.js";
import { commonFlags } from "../invocation.js";
import { print, table } from "../output.js";

interface Limits {
  workspace?: string;
  tools?: string[];
  readonly?: boolean;
  ttl?: string;
}

const addGlobs = (list: string, earlier: string[] = []) => [...earlier, ...splitGlobs(list)];

const showTools = ({ tools, readonly }: TokenSummary) =>
  (tools ? tools.join(",") || "none" : "all") + (readonly ? " (read-only)" : "");

const showExpiry = ({ expiresAt = "never" }: TokenSummary) => expiresAt.replace(/\.\d+/, "");

const create = command("create a restricted token, and print it this once")
  .name("create")
  .argument("<name>", "what the token is called in lists and in the call history")
  .option("--workspace <dir>", "the one workspace that it opens")
  .option("--tools <globs>", "allow only the tools that match one of these, separated by commas", addGlobs)
  .option("--readonly", "allow only the tools that say they change nothing")
  .option("--ttl <duration>", "when it expires, such as 8h or 30d; by default never")
  .examples("token create ci --workspace . --tools 'github__get_*,docs__*' --readonly --ttl 8h")
  .action(async (name: string, limits: Limits) => {
    const workspace = limits.workspace === undefined ? undefined : realFolder(limits.workspace);
    await ensureDaemon();
    const created = await post<CreatedToken>("/api/tokens", { name, ...limits, workspace });
    const facts = `Tools: ${showTools(created)}. Expires: ${showExpiry(created)}.`;
    if (!commonFlags.json) console.error(printable(`Created the token ${name}, which is shown only now. ${facts}`));
    print(created, created.token);
    for (const glob of await unmatchedGlobsOf(created)) {
      const problem = `${JSON.stringify(glob)} matches no ${created.readonly ? "read-only " : ""}tool here`;
      console.error(
        printable(`warning: ${problem}; --tools takes the names that \`patchbay tools\` shows, as in SERVER__TOOL`),
      );
    }
  });

const list = command("list the restricted tokens with their limits")
  .name("list")
  .alias("ls")
  .action(async () => {
    await ensureDaemon();
    const answer = await get<{ tokens: TokenSummary[] }>("/api/tokens");
    const rows = answer.tokens.map((each) => [each.name, showExpiry(each), each.workspace ?? "-", showTools(each)]);
    print(answer, rows.length ? table([["TOKEN", "EXPIRES", "WORKSPACE", "TOOLS"], ...rows]) : "No restricted tokens.");
  });

const revoke = command("revoke a restricted token, and end its calls, streams and sessions")
  .name("revoke")
  .argument("<name>", "the token's name")
  .action(async (name: string) => {
    checkTokenName(name);
    await ensureDaemon();
    print(await api("DELETE", `/api/tokens/${name}`), `Revoked the token ${name}.`);
  });

const token = command("print the token for /mcp, or create, list and revoke restricted tokens")
  .option("--admin", "print the token that also opens the REST API")
  .examples("token", "token --admin", "token create ci --readonly --ttl 8h", "token revoke ci")
  .allowExcessArguments()
  .hook("preSubcommand", (self) => {
    if (self.opts().admin) self.error("error: --admin prints the admin token, and goes with no subcommand");
  })
  .action(async (flags: { admin?: boolean }, self: Command) => {
    // The word may be a token, so the error does not repeat it.
    if (self.args.length) self.error("error: unknown subcommand; `token` has create, list and revoke");
    const secret = await tokenOf(flags.admin ? "admin" : "agent");
    print({ token: secret }, secret);
  });
for (const each of [create, list, revoke]) token.addCommand(each.exitOverride());

export default token;
