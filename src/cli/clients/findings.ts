import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { projectOf } from "../../config/projects.js";
import { matcher, splitGlobs } from "../../mounts/policy/globs.js";
import { BUILTIN } from "../../mounts/view/table.js";
import type { Diagnosis } from "../../routes/diagnosis.js";
import { TOKEN_VARIABLES } from "../../state/tokens.js";
import { messageOf } from "../../util/fault.js";
import { isLoopback } from "../../util/hosts.js";
import { realFolder, realPath } from "../../util/paths.js";
import { daemonUrl, get } from "../daemon/client.js";
import { patchbayCommand } from "../daemon/launcher.js";
import { globalFile } from "../editing/files.js";
import type { Finding } from "../findings.js";
import { workspaceAt } from "../invocation.js";
import { CLIENTS } from "./clients.js";
import { stringsOf } from "./files/document.js";
import { optionsOf } from "./gateway-entry.js";
import { stateOf } from "./plans/apply.js";
import { type ClientState, isGateway } from "./plans/client-state.js";
import { missingKeys } from "./plans/setup.js";
import { isOff } from "./rules/entries.js";
import { mayOverlap } from "./rules/globs.js";
import { GATEWAY } from "./rules/rule.js";
import { restricts } from "./rules/twins.js";

type Served = Diagnosis["servers"];

const warning = (code: string, problem: string, fix?: string, server?: string): Finding => ({
  severity: "warning",
  code,
  server,
  problem,
  fix,
});
const setupFix = ({ id }: ClientState) => `patchbay setup ${id} --write`;

/** Checks what the daemon cannot know: the files of each client that is set up. */
export async function clientFindings({ servers }: { servers: Served }): Promise<Finding[]> {
  const file = await globalFile();
  // What a client without an environment of its own gets.
  const { problems } = await get<Diagnosis>("/api/diagnosis");
  return Object.entries(CLIENTS).flatMap(([id, client]) => {
    try {
      const state = stateOf(id, file);
      const { workspace = workspaceAt() } = state.options;
      if (!state.usesGateway) return [];
      const reached = servers.filter(({ name, group }) => group !== "global" || !state.leavesOut(name));
      const isHere = workspace === workspaceAt();
      const checks = [
        deadPaths,
        staleUrl,
        notAdmitted,
        outdated,
        twice,
        ...(isHere ? [brokenRules, tooManyTools] : []),
      ];
      return [...checks.flatMap((check) => [...check(state, reached)]), ...lostOverHttp(state, problems)];
    } catch (error) {
      return [warning("unreadable", `${client.title}: ${messageOf(error)}`)];
    }
  });
}

function* deadPaths(state: ClientState): Generator<Finding> {
  const { command, args } = state.entry;
  const words = stringsOf([command, args].flat());
  const programs = words.slice(0, Math.max(words.indexOf("connect"), 0));
  const launcher = patchbayCommand().args.filter((path) => stringsOf(state.entry.headersHelper)[0]?.includes(path));
  const dead = [...programs, ...launcher].find((word) => isAbsolute(word) && !existsSync(word));
  if (dead === undefined) return;
  const problem = `${state.client.title} cannot start the gateway: its entry runs ${dead}, which is gone`;
  yield { severity: "error", code: "dead_path", problem, fix: setupFix(state) };
}

function* staleUrl(state: ClientState): Generator<Finding> {
  const [own, daemons] = [stringsOf(state.entry.url)[0] ?? "", daemonUrl() ?? ""].map((url) => URL.parse(url));
  if (!own || !daemons || !isLoopback(own.hostname) || own.port === daemons.port) return;
  const problem = `${state.client.title}'s entry has the port ${own.port}, but the daemon listens on ${daemons.port}`;
  yield { severity: "error", code: "stale_url", problem, fix: setupFix(state) };
}

function* lostOverHttp(state: ClientState, problems: Diagnosis["problems"]): Generator<Finding> {
  for (const { code, server = "", variables = [] } of state.options.http ? problems : []) {
    if (code !== "missing_variable" || state.leavesOut(server)) continue;
    const problem = `${state.client.title} connects by HTTP, and so does not get it: the daemon lacks ${variables.join(", ")}`;
    yield { severity: "error", code, server, problem, fix: `patchbay setup ${state.id} --bridge --write` };
  }
}

function* notAdmitted(state: ClientState): Generator<Finding> {
  const trial = stateOf(state.id, state.globalFile);
  const problem = (cause: string) => `${state.client.title} does not start the gateway here: ${cause}`;
  try {
    trial.client.admit?.(trial.context(realFolder(".")), trial.entry);
    for (const { file } of trial.draft.changed)
      yield {
        severity: "error",
        code: "not_allowed",
        problem: problem(`${file} does not allow it`),
        fix: setupFix(state),
      };
  } catch (error) {
    yield { severity: "error", code: "not_allowed", problem: problem(messageOf(error)) };
  }
}

/** The entry does not pass on a variable, or gives up on a call, that a server was added with or the bridge needs. */
function* outdated(state: ClientState): Generator<Finding> {
  const { client, entry } = state;
  const missing = missingKeys(state);
  if (!missing.length) return;
  const namesToken = (value: unknown) => JSON.stringify(value ?? "").includes(`"${TOKEN_VARIABLES.agent}"`);
  const keys = missing.map(([key]) => key).join(" and ");
  const problem = missing.some(([key, value]) => namesToken(value) && !namesToken(entry[key]))
    ? `does not pass on ${TOKEN_VARIABLES.agent}, so a restricted token would not hold; it needs another ${keys}`
    : `needs another ${keys} for the servers that you have now`;
  yield warning("outdated_entry", `${client.title}'s entry ${problem}`, setupFix(state));
}

function* twice(state: ClientState, served: Served): Generator<Finding> {
  const { id, client, options } = state;
  const here = workspaceAt();
  const own = state.ownServers.filter((server) => {
    return (
      !isOff(server) &&
      !isGateway(server) &&
      (server.folder === undefined || realPath(server.folder) === projectOf(here))
    );
  });
  const names = own.map(({ name }) => name).filter((name) => served.some((server) => server.name === name));
  const again = (all: string[]) => `${client.title} also starts ${all.join(", ")} by itself, and so has them twice`;
  if (names.length) yield warning("twice", again(names), `patchbay import ${id} --move`);
  const started =
    (options.workspace ?? here) === here ? (client.workspaceServers?.(state.context(here)).started ?? []) : [];
  if (started.length) yield warning("twice", again(started), setupFix(state));
}

function* brokenRules(state: ClientState, served: Served): Generator<Finding> {
  const { client, entry } = state;
  const options = optionsOf(client, entry);
  const rules = state.rules(realFolder("."));
  const readsRules = [entry.command, entry.args, entry.headersHelper].flat().join(" ").includes("--client");
  const isExcluded = matcher(splitGlobs(options.exclude ?? ""));
  for (const { rule, server, exposed, write } of rules.gaps()) {
    const named = `${client.title}'s rule ${rule.written} in ${rule.file}`;
    const isHidden = restricts(rule) && (readsRules || exposed.every(isExcluded));
    if (rule.advice && served.some(({ name, tools }) => name === server && tools.length))
      yield warning("not_allowed", `${named} keeps it from ${client.title}; ${rule.advice}`, undefined, server);
    // The gateway keeps a plain deny that can have no twin, and nothing is to be done about it.
    if (isHidden && !write && rules.isPlainDeny(rule, server)) continue;
    const outcome = isHidden
      ? "so the gateway hides them"
      : restricts(rule)
        ? "so nothing restricts them"
        : "and no longer applies";
    const problem = `${named} matches nothing, since the tools are now ${GATEWAY}'s ${exposed.join(", ")}, ${outcome}`;
    const fix = write || (restricts(rule) && !isHidden) ? setupFix(state) : undefined;
    yield {
      ...warning("rule_without_twin", problem, fix, server),
      severity: restricts(rule) && !isHidden ? "error" : "warning",
    };
  }
  // A restriction for the gateway's names that fits none of its tools is misspelt or out of date.
  const names = [...served.flatMap(({ tools }) => tools.map(({ exposed }) => exposed)), ...Object.values(BUILTIN)];
  // Of these servers not all tools are known here.
  const unseen = [...rules.servers].flatMap(([name, fields]) => {
    const isListed = served.some((server) => server.name === name && server.tools.length);
    return isListed && !fields?.includeTools && !fields?.excludeTools?.length ? [] : [name];
  });
  const elsewhere = rules.rules.flatMap(({ server }) =>
    server === undefined || server === GATEWAY || rules.servers.has(server) ? [] : [server],
  );
  const leftOut = splitGlobs(options.without ?? "").filter(Boolean);
  const unknown = [...new Set([...unseen, ...elsewhere, ...leftOut])].map((name) => rules.exposed(name, "*"));
  for (const rule of rules.rules.filter(restricts)) {
    const globs = rule.toolsOf(GATEWAY);
    if (!globs.length || globs.some((glob) => unknown.some((each) => mayOverlap(each, glob)))) continue;
    if (names.some((name) => rule.covers(GATEWAY, name))) continue;
    yield warning(
      "rule_matches_nothing",
      `${client.title}'s rule ${rule.written} in ${rule.file} matches nothing: the gateway has no such tool here`,
    );
  }
}

function* tooManyTools({ id, client, options }: ClientState, served: Served): Generator<Finding> {
  const { maxTools = Infinity, title } = client;
  const [isIncluded, isExcluded] = [options.tools ?? "*", options.exclude ?? ""].map((list) =>
    matcher(splitGlobs(list)),
  );
  const tools = served
    .flatMap((server) => server.tools)
    .filter(({ exposed }) => isIncluded!(exposed) && !isExcluded!(exposed));
  if (tools.length <= maxTools || options.mode === "search" || options.readonly) return;
  yield warning(
    "too_many_tools",
    `${title} gets ${tools.length} tools, and may take only ${maxTools}`,
    `patchbay setup ${id} --mode search --write`,
  );
}
