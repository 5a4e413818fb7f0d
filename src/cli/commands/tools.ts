import { Json } from "../../protocol/json/json.js";
import type { ToolUsage } from "../../routes/history.js";
import { Fault } from "../../util/fault.js";
import { command } from "../command.js";
import { DaemonError, get } from "../daemon/client.js";
import { catalogOf, type SessionFlags, workingSession } from "../daemon/session.js";
import { count, localTime, print, shortened, table } from "../output.js";
import { toolHelp } from "../tool-help.js";
import { isSandboxed, nameOf, needsConfirmation, serverOf, toolsAround, whyUnknown } from "../tool-lookup.js";

/** A rule of thumb for English in JSON; each model's tokenizer differs. */
const BYTES_A_TOKEN = 4;
/** Removes what REST adds to a definition. */
const NOT_FOR_AGENTS = { server: undefined, sandboxed: undefined, needsConfirmation: undefined };

export default command(
  "list an agent's tools, what they cost in context and which were never called, or show one tool's arguments",
)
  .argument("[name]", "a server, to list only its tools; or a tool, to show its arguments")
  .sessionOrGlobal()
  .examples("tools", "tools memory --json", "tools memory__search_nodes")
  .action(async (name: string | undefined, flags: SessionFlags) => {
    const sessionId = await workingSession(flags);
    try {
      const tools = (await catalogOf("tools", sessionId, name)).get("tools")?.items ?? [];
      printTools(tools, await unusedAmong(tools, sessionId));
    } catch (error) {
      if (name === undefined || !(error instanceof DaemonError) || error.code !== "unknown_server") throw error;
      await printNamed(name, sessionId);
    }
  });

/** Shows the tool with this exposed name, or else each that its server calls so. */
async function printNamed(name: string, sessionId: string | undefined): Promise<void> {
  const all = await toolsAround(name, sessionId);
  const exact = all.filter((tool) => nameOf(tool) === name);
  const tools = exact.length ? exact : all.filter((tool) => nameOf(tool).endsWith(`__${name}`));
  if (tools.length)
    return print(
      answerOf(tools),
      tools.flatMap((tool, index) => [...(index ? [""] : []), ...toolHelp(tool)]),
    );
  const why = await whyUnknown(name, [...all.map(serverOf), ...all.map(nameOf)], sessionId);
  throw new Fault("unknown_server", `no server or tool ${JSON.stringify(name)} is served; ${why}`);
}

/** The tools that nobody has called, and since when that is known. */
interface Unused {
  since: string;
  tools: Set<Json>;
}

/** Resolves to nothing if the daemon keeps no history. */
async function unusedAmong(all: Json[], sessionId: string | undefined): Promise<Unused | undefined> {
  const { since, tools } = await get<ToolUsage>("/api/usage", { sessionId }).catch((error: unknown): ToolUsage => {
    // A daemon of an earlier release lacks the route.
    if (error instanceof DaemonError && error.code === "not_found") return { tools: [] };
    throw error;
  });
  const names = new Set(tools.flatMap(({ name, lastCalled }) => (lastCalled ? [] : name)));
  return since === undefined ? undefined : { since, tools: new Set(all.filter((tool) => names.has(nameOf(tool)))) };
}

function printTools(all: Json[], unused: Unused | undefined): void {
  const servers = costsOf(all);
  const idle = costsOf([...(unused?.tools ?? [])]);
  const anyAsks = all.some(needsConfirmation);
  const rowOf = (tool: Json) => [
    "",
    nameOf(tool),
    ...(anyAsks ? [needsConfirmation(tool) ? "needs confirmation" : ""] : []),
    ...(idle.length ? [unused?.tools.has(tool) ? "never called" : ""] : []),
    summaryOf(tool),
  ];
  const lines = servers.flatMap(({ name, tools, tokens }) => {
    const own = idle.find((server) => server.name === name);
    const share =
      own && (own.tools === tools ? "; none was ever called" : `; never called: ${cost(own.tools, own.tokens)}`);
    const listed = all.filter((tool) => serverOf(tool) === name);
    const title = listed.some(isSandboxed) ? `${name} (sandboxed)` : name;
    return [...table([[`${title}: ${cost(tools, tokens)}${share ?? ""}`]]), ...table(listed.map(rowOf))];
  });
  if (servers.length > 1) lines.push(`In all: ${cost(all.length, tokensOf(servers))}`);
  if (unused?.tools.size)
    lines.push(
      `Never called since ${localTime(unused.since)}: ${cost(unused.tools.size, tokensOf(idle))}. ` +
        "`patchbay disable SERVER [TOOL] --workspace` hides one in this project.",
    );
  const neverCalled = unused && {
    since: unused.since,
    tools: [...unused.tools].map(nameOf),
    tokens: tokensOf(idle),
    servers: idle,
  };
  const answer = answerOf(all).with({ neverCalled: neverCalled && Json.of(neverCalled) });
  print(answer, all.length ? lines : "No tools. `patchbay doctor` says why.");
}

const tokensOf = (servers: { tokens: number }[]) => servers.reduce((sum, { tokens }) => sum + tokens, 0);

const answerOf = (tools: Json[]) => Json.object({ tools: Json.array(tools), servers: Json.of(costsOf(tools)) });

const costsOf = (all: Json[]) =>
  [...new Set(all.map(serverOf))].map((name) => {
    const own = all.filter((tool) => serverOf(tool) === name);
    const bytes = own.reduce((sum, tool) => sum + tool.with(NOT_FOR_AGENTS).text.length, 0);
    return { name, tools: own.length, bytes, tokens: Math.ceil(bytes / BYTES_A_TOKEN) };
  });

const cost = (amount: number, tokens: number) =>
  `${count(amount, "tool")}, about ${tokens.toLocaleString("en")} tokens`;

function summaryOf(tool: Json): string {
  const [first = ""] = (tool.get("description")?.string ?? "").trim().split(/\n|(?<=\.) /);
  return shortened(first, 80);
}
