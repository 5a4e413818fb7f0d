import { Json } from "../../protocol/json/json.js";
import { command } from "../command.js";
import { catalogOf, type SessionFlags, workingSession } from "../daemon/session.js";
import { count, print, table } from "../output.js";

/** A rule of thumb for English in JSON; each model's tokenizer differs. */
const BYTES_A_TOKEN = 4;

export default command("list the tools that an agent here gets, and roughly what each server costs in context")
  .argument("[server]", "only this server's")
  .sessionOrGlobal()
  .examples("tools", "tools memory --json")
  .action(async (server: string | undefined, flags: SessionFlags) => {
    const answer = await catalogOf("tools", await workingSession(flags), server);
    const all = answer.get("tools")?.items ?? [];
    const lines: string[] = [];
    const servers = [...new Set(all.map(serverOf))].map((name) => {
      const own = all.filter((tool) => serverOf(tool) === name);
      const bytes = own.reduce((sum, tool) => sum + tool.with({ server: undefined }).text.length, 0);
      const tokens = Math.ceil(bytes / BYTES_A_TOKEN);
      lines.push(...table([[`${name}: ${cost(own.length, tokens)}`]]), ...table(own.map(rowOf)));
      return { name, tools: own.length, bytes, tokens };
    });
    const total = servers.reduce((sum, { tokens }) => sum + tokens, 0);
    if (servers.length > 1) lines.push(`In all: ${cost(all.length, total)}`);
    print(answer.with({ servers: Json.of(servers) }), all.length ? lines : "No tools. `patchbay doctor` says why.");
  });

const serverOf = (tool: Json) => tool.get("server")?.string ?? "";
const cost = (amount: number, tokens: number) =>
  `${count(amount, "tool")}, about ${tokens.toLocaleString("en")} tokens`;

function rowOf(tool: Json): string[] {
  const [first = ""] = (tool.get("description")?.string ?? "").trim().split(/\n|(?<=\.) /);
  return ["", tool.get("name")?.string ?? "", first.replace(/^(.{79}).{2,}/u, "$1…")];
}
