import { Command } from "commander";
import { Json } from "../../protocol/json/json.js";
import { examples } from "../examples.js";
import { count, show, table } from "../output.js";
import { listed, type Where, withSession, workingSession } from "../daemon/session.js";

/** A rule of thumb for English in JSON; each model's tokenizer differs. */
const BYTES_A_TOKEN = 4;

export const tools = (): Command =>
  withSession(new Command("tools"))
    .description("list the tools that an agent here gets, and roughly what each server costs in context")
    .argument("[server]", "only this server's")
    .addHelpText("after", examples("tools", "tools memory --json"))
    .action(async (server: string | undefined, flags: Where) => {
      const answer = await listed(flags, "tools", await workingSession(flags), server);
      const all = answer.get("tools")?.items ?? [];
      const servers = [...new Set(all.map(serverOf))].map((name) => {
        const own = all.filter((tool) => serverOf(tool) === name);
        const bytes = own.reduce((sum, tool) => sum + tool.with({ server: undefined }).text.length, 0);
        return { name, tools: own.length, bytes, tokens: Math.ceil(bytes / BYTES_A_TOKEN) };
      });
      show(flags.json, answer.with({ servers: Json.of(servers) }), () => {
        if (!all.length) return ["No tools. `patchbay doctor` says why."];
        const total = servers.reduce((sum, { tokens }) => sum + tokens, 0);
        return [
          ...servers.flatMap(({ name, tools: amount, tokens }) => [
            ...table([[`${name}: ${cost(amount, tokens)}`]]),
            ...table(all.filter((tool) => serverOf(tool) === name).map(rowOf)),
          ]),
          ...(servers.length > 1 ? [`In all: ${cost(all.length, total)}`] : []),
        ];
      });
    });

const serverOf = (tool: Json) => tool.get("server")?.string ?? "";
const cost = (amount: number, tokens: number) =>
  `${count(amount, "tool")}, about ${tokens.toLocaleString("en")} tokens`;

function rowOf(tool: Json): string[] {
  const [first = ""] = (tool.get("description")?.string ?? "").trim().split(/\n|(?<=\.) /);
  return ["", tool.get("name")?.string ?? "", first.replace(/^(.{79}).{2,}/u, "$1…")];
}
