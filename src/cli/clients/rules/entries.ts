import { sandboxRules } from "../../../config/file/sandbox.js";
import { hasSameSandbox } from "../entries/merge.js";
import { type Document, recordOf, stringsOf } from "../files/document.js";
import type { ClientProgram, ClientServer } from "../program.js";
import { isExact } from "./globs.js";
import { GATEWAY, type Rule, ruleOf, serverRule } from "./rule.js";
import type { Servers } from "./twins.js";

/** Whether a client has one of its servers switched off, in its entry or elsewhere. */
export function isOff(server: ClientServer): boolean {
  const { enabled, disabled } = recordOf(server.written);
  return server.isOff === true || enabled === false || disabled === true;
}

/** What a client's own entries restrict. That must hold for the gateway's servers of the same names too. */
export function entryRules(client: ClientProgram, document: Document, own: ClientServer[], served: Servers): Rule[] {
  const { key, excludeKey } = client;
  const twin: Rule["twin"] = (server, tools) =>
    excludeKey && server === GATEWAY && tools.every(isExact)
      ? () => document.append([key, GATEWAY, excludeKey], tools)
      : undefined;
  return own.flatMap((server) => {
    const { name, folder, written, places } = server;
    if (folder !== undefined || (name !== GATEWAY && !served.has(name))) return [];
    const { file } = places[0]!;
    const { entry } = client.import(recordOf(written));
    const { includeTools: included, excludeTools: excluded = [] } = served.get(name) ?? {};
    const only = entry.includeTools ?? entry.enabledTools ?? entry.enabled_tools;
    const showsMore = only !== undefined && !included?.every((tool) => stringsOf(only).includes(tool));
    const isLooser = sandboxRules(entry) !== undefined && !hasSameSandbox(entry, served.get(name) ?? {});
    const hides = isOff(server) || isLooser || showsMore;
    const advice = isOff(server) || showsMore ? "remove that entry if you want the gateway's server" : undefined;
    const denied = stringsOf([entry.excludeTools, entry.disabledTools, entry.disabled_tools].flat());
    return [
      { ...serverRule(file, `its own entry ${name}`, (other) => hides && other === name), advice },
      ...denied.flatMap((tool) => {
        const facts = {
          effect: "deny",
          file,
          written: `${name}'s ${excludeKey ?? "excluded tool"} ${tool}`,
          list: "excluded",
          isForGateway: true,
          twin,
        } as const;
        return excluded.includes(tool) ? [] : [ruleOf(facts, (other) => (other === name ? [tool] : []))];
      }),
    ];
  });
}
