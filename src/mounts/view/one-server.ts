import { GROUPS } from "../../config/entry.js";
import { Fault } from "../../util/fault.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import { type Mount, mountIdOf } from "../upstreams/mount.js";
import { hiddenEntries } from "./namesakes.js";
import { faultProblem, type Problem, problemsOf, reasonForAgent, skipProblem } from "./problems.js";
import type { View } from "./view.js";

const unavailable = (problem: Problem, code: Fault["code"]) =>
  new Fault(code, `the ${problem.group} server ${problem.server} is not available: ${reasonForAgent(problem)}`, {
    fix: problem.fix,
  });

/** The same for a name that no entry has, and for one that the client's token does not reach. */
function unknownServer(view: View, filter: ToolFilter): Fault {
  const { groups, config } = view.source;
  const names = GROUPS.flatMap((group) => groups?.[group].entries ?? []).flatMap((entry) =>
    view.mayKnowOf(entry) && !view.source.token?.limitsTools ? [entry.name] : [],
  );
  const others = [...new Set(names)].filter((name) => name !== filter.server);
  const ofFiles = [...problemsOf(view)].find(({ server }) => server === undefined);
  const hints = [
    others.length ? `there are: ${others.slice(0, 50).join(", ")}` : "",
    config.workspace === undefined ? "a project's server needs the client's workspace" : "",
    ofFiles?.reason ?? "",
  ].filter(Boolean);
  const reason = [`there is no server ${JSON.stringify(filter.server)} for this client`, ...hints].join("; ");
  const fix = ofFiles?.fix ?? { args: view.source.token?.limitsTools ? ["token", "list"] : ["status"] };
  return new Fault("unknown_server", reason, { fix });
}

/** Why a client of one server has no mount. */
function whyNotMounted(view: View, filter: ToolFilter): Fault {
  const { source } = view;
  const entry = view.entryNamed(filter.server!);
  if (!entry || !view.mayKnowOf(entry) || filter.leavesOut(entry.group, entry.name)) return unknownServer(view, filter);
  if ("skip" in entry) return unavailable(skipProblem(entry), "unknown_server");
  const off = (reason: string, fix?: Problem["fix"]) =>
    unavailable({ code: "disabled", group: entry.group, server: entry.name, reason, fix }, "unknown_server");
  if (entry.fields.disabled) return off('its entry says "disabled": true');
  const fix = source.switches.fixFor(source, entry.name);
  if (fix) return off("it is switched off", fix);
  const by = hiddenEntries(source.groups!).find(({ hidden }) => mountIdOf(hidden) === mountIdOf(entry))?.by;
  if (!by || !view.mayKnowOf(by)) return unknownServer(view, filter);
  return off(`the ${by.group} entry ${by.name} has its prefix, and hides it`);
}

/** The mount that a client of one server is served from, or why it cannot be served. The mount has a catalog. */
export function servedMount(view: View, filter: ToolFilter): Mount | Fault {
  const mount = view.mountFor(filter);
  if (!mount || !view.mayKnowOf(mount.entry)) return whyNotMounted(view, filter);
  const { entry, upstream } = mount;
  if (upstream.catalog) return mount;
  const failure = faultProblem(mount, view.source.sessionId);
  if (failure) return unavailable(failure, failure.code === "needs_login" ? "needs_login" : "upstream_failed");
  const fix = { args: ["logs", entry.name], session: view.source.sessionId };
  return new Fault("timeout", `the ${entry.group} server ${entry.name} is still starting`, { fix });
}
