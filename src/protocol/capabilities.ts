import { Fault } from "../util/fault.js";
import { Json } from "./json/json.js";
import { hasModernTasks } from "./tasks.js";

export const SERVER_CAPABILITIES = Json.of({
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
});

/** The lists whose changes a server announces. */
export const LISTS = ["tools", "prompts", "resources"];

export const listChangedMethod = (list: string): string => `notifications/${list}/list_changed`;

/** Declared to a legacy server that several clients share. Each of its requests is then checked against its client. */
export const SHARED_CAPABILITIES = Json.of({ sampling: {}, elicitation: { form: {}, url: {} } });

/** The extensions that work in the merged view, as their clients and servers declare them. */
const CARRIED = new Set(["io.modelcontextprotocol/ui", "io.modelcontextprotocol/skills"]);

/** The extensions that end at the gateway: it has task ids and logins of its own. */
const OF_ONE_HOP = new Set([
  "io.modelcontextprotocol/tasks",
  "io.modelcontextprotocol/oauth-client-credentials",
  "io.modelcontextprotocol/enterprise-managed-authorization",
]);

/**
 * Capabilities, less those that the gateway does not carry. `passesUnknown`: methods that it does not know cross too, as
 * they do for a client of one server, so the extensions that may need them are kept.
 */
export const relayed = (capabilities: Json, passesUnknown = false): Json =>
  capabilities.map((value, key) => {
    if (key === "tasks") return undefined;
    if (key !== "extensions") return value;
    const kept = value.map((settings, id) =>
      (passesUnknown ? !OF_ONE_HOP.has(id) : CARRIED.has(id)) ? settings : undefined,
    );
    return kept.text === "{}" ? undefined : kept;
  });

/** What a client of one server declares to it, beyond what every server of its session is told. */
export function declaredToOne(capabilities: Json): Json {
  const all = relayed(capabilities, true);
  const extensions = all.get("extensions")?.map((settings, id) => (CARRIED.has(id) ? undefined : settings));
  return Json.object({ extensions: extensions?.text === "{}" ? undefined : extensions });
}

const LIST_CHANGED = Json.of({ listChanged: true });

/** A server's capabilities, as a client of that server alone gets them. An edit or a switch can change any of its lists. */
export const offeredAsItself = (capabilities: Json, passesUnknown: boolean): Json =>
  relayed(capabilities.isObject ? capabilities : Json.EMPTY, passesUnknown).map((value, key) => {
    if (value.text === "null" || (key === "experimental" && !passesUnknown)) return undefined;
    if (!LISTS.includes(key)) return value;
    return value.isObject ? value.with({ listChanged: LIST_CHANGED.get("listChanged") }) : LIST_CHANGED;
  });

/** Whether a process of both eras offers something that only its modern era has, so that legacy clients are served there too. */
export const needsModernEra = (serverCapabilities: Json | undefined): boolean => hasModernTasks(serverCapabilities);

/** Every capability that either side has. */
export function union(first: Json, second: Json): Json {
  return second.entries.reduce((merged, [key, value]) => {
    const held = merged.get(key);
    return merged.with({ [key]: held ? union(held, value) : value });
  }, first);
}

/** The capability that a server request needs and a client lacks, as `requiredCapabilities` names it. */
function requiredFor(capabilities: Json, method: string, params: Json): Record<string, object> | undefined {
  if (method === "roots/list") return capabilities.get("roots") ? undefined : { roots: {} };
  if (method === "sampling/createMessage") {
    const sampling = capabilities.get("sampling");
    if (params.get("tools")?.isArray && !sampling?.get("tools")) return { sampling: { tools: {} } };
    return sampling ? undefined : { sampling: {} };
  }
  if (method !== "elicitation/create") return undefined;
  const modes = capabilities.get("elicitation");
  if (params.get("mode")?.string === "url") return modes?.get("url") ? undefined : { elicitation: { url: {} } };
  // A bare `elicitation: {}` means forms.
  return modes && (modes.get("form") || !modes.get("url")) ? undefined : { elicitation: { form: {} } };
}

/** The fault, if a client lacks the capability for this server request. */
export function missingCapability(capabilities: Json, method: string, params: Json): Fault | undefined {
  const requiredCapabilities = requiredFor(capabilities, method, params);
  if (!requiredCapabilities) return undefined;
  const message = `${method} needs the capability ${JSON.stringify(requiredCapabilities)}, which the client did not declare`;
  return new Fault("missing_capability", message, { data: { requiredCapabilities } });
}

/** The server requests that can travel in an `input_required` result. */
export const INPUT_METHODS = new Set(["elicitation/create", "sampling/createMessage", "roots/list"]);

/** The client requests that such a result may answer. */
export const ASKING_METHODS = new Set(["tools/call", "prompts/get", "resources/read"]);
