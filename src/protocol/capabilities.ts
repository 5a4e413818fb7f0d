import { Fault } from "../util/fault.js";
import { Json } from "./json/json.js";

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

/** A client's capabilities, less those that the gateway does not carry. */
export const relayed = (capabilities: Json): Json =>
  capabilities
    .with({ tasks: undefined })
    .edit("extensions", (extensions) => extensions.with({ "io.modelcontextprotocol/tasks": undefined }));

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
