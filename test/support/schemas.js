// Checks messages against the SDK's schemas and, if MCP_SCHEMAS names a folder of the specification's JSON Schemas
// (one file a revision, such as 2026-07-28.json), against those too.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as core from "@modelcontextprotocol/core";
import {
  CreateTaskResultSchema as ModernTask,
  GetTaskResultSchema as ModernDetails,
} from "@modelcontextprotocol/core/ext/tasks";
import { Ajv } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";

const sdk = { ...core };

const RESULTS = {
  initialize: "InitializeResult",
  "server/discover": "DiscoverResult",
  "tools/list": "ListToolsResult",
  "tools/call": "CallToolResult",
  "prompts/list": "ListPromptsResult",
  "prompts/get": "GetPromptResult",
  "resources/list": "ListResourcesResult",
  "resources/templates/list": "ListResourceTemplatesResult",
  "resources/read": "ReadResourceResult",
  "completion/complete": "CompleteResult",
  "subscriptions/listen": "SubscriptionsListenResult",
};

const revisions = new Map();

function officialSchema(version, name) {
  const file = join(process.env.MCP_SCHEMAS ?? "", `${version}.json`);
  if (!process.env.MCP_SCHEMAS || !existsSync(file)) return undefined;
  if (!revisions.has(version)) {
    const schema = JSON.parse(readFileSync(file, "utf8"));
    const ajv = new (schema.$defs ? Ajv2020 : Ajv)({ strict: false, validateFormats: false }).addSchema(schema, "mcp");
    revisions.set(version, (each) => ajv.getSchema(`mcp#/${schema.$defs ? "$defs" : "definitions"}/${each}`));
  }
  return revisions.get(version)(name);
}

function check(version, name, value) {
  const official = officialSchema(version, name);
  const problem =
    official?.(value) === false ? JSON.stringify(official.errors) : sdk[`${name}Schema`]?.safeParse(value).error;
  if (problem) throw new Error(`not a valid ${name} of ${version}: ${JSON.stringify(value).slice(0, 500)}\n${problem}`);
}

/** A message from the gateway to a client; `method` is that of the request that it may answer. */
export function checkMessage(version, message, method) {
  // The core schemas do not have the tasks extension.
  if (message.method === "notifications/tasks") return check(version, "JSONRPCMessage", message);
  if (message.method === "notifications/tasks/status") return check(version, "TaskStatusNotification", message);
  if (message.method) return check(version, message.id === undefined ? "ServerNotification" : "ServerRequest", message);
  if (message.id !== null) check(version, "JSONRPCMessage", message);
  if (!message.result) return;
  if ((message.result.resultType !== undefined) !== (version === "2026-07-28"))
    throw new Error(`resultType does not fit ${version}`);
  if (message.result.resultType === "task") return void ModernTask.parse(message.result);
  if (method === "tools/call" && message.result.task) return check(version, "CreateTaskResult", message.result);
  if (method === "tasks/get" && message.result.resultType) return void ModernDetails.parse(message.result);
  check(
    version,
    message.result.resultType === "input_required" ? "InputRequiredResult" : (RESULTS[method] ?? "Result"),
    message.result,
  );
}

/** A message from the gateway to a server. */
export function checkClientMessage(version, message) {
  check(
    version,
    message.method ? (message.id === undefined ? "ClientNotification" : "ClientRequest") : "JSONRPCMessage",
    message,
  );
}
