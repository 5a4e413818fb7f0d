// Runs the official scenarios of the tasks extension against a server on the SDK, directly and through the gateway. Each
// check must end through the gateway as it does directly, and none may fail.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createMcpHandler, fromJsonSchema, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { checksOf, compareChecks, withGateway } from "./suite.js";

// The suite skips tasks-status-notifications for every server.
const SCENARIOS = [
  "lifecycle",
  "capability-negotiation",
  "wire-fields",
  "request-state-removal",
  "mrtr-input",
  "request-headers",
  "dispatch-and-envelope",
  "required-task-error",
  "mrtr-composition",
].map((name) => `tasks-${name}`);

const store = new InMemoryTaskStore();
const saying = (text) => ({ content: [{ type: "text", text }] });
const form = {
  method: "elicitation/create",
  params: { message: "Go on?", requestedSchema: { type: "object", properties: {} } },
};

function newServer() {
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 200 });
  const server = new McpServer({ name: "tasks", version: "1" }, { extensions: [tasks] });
  const asTask = (work) => async (given, context) => {
    const created = await tasks.create(context);
    const task = store.handle(created.taskId);
    work(task, given)
      .then((result) => task.complete(result))
      .catch((error) => task.signal.aborted || task.fail({ code: -32603, message: error.message }));
    return created;
  };
  const asking = (requests) => asTask((task) => task.requireInput(requests).then(() => saying("answered")));
  const compute = asTask(({ signal }, { seconds }) => sleep(seconds * 1000, saying("computed"), { signal }));
  const tools = {
    greet: ({ name }) => saying(`Hello, ${name}!`),
    slow_compute: (given, context) => (given.seconds ? compute(given, context) : saying("computed")),
    failing_job: asTask(() => sleep(100, { ...saying("failed on purpose"), isError: true })),
    protocol_error_job: asTask(() => Promise.reject(new Error("broken on purpose"))),
    confirm_delete: asking({ confirm: form }),
    multi_input: asking({ first: form, second: form }),
    test_tool_with_task(given, context) {
      const name = context.mcpReq.inputResponses?.user_name?.content?.name;
      if (!name) return inputRequired({ inputRequests: { user_name: form } });
      return asTask(() => Promise.resolve(saying(`Hello, ${name}!`)))(given, context);
    },
  };
  for (const [name, run] of Object.entries(tools))
    server.registerTool(name, { description: name, inputSchema: fromJsonSchema({ type: "object" }) }, run);
  return server;
}

const handler = createMcpHandler(newServer);

async function serve(request, response) {
  const { method, headers } = request;
  const body = method === "POST" ? await buffer(request) : undefined;
  const reply = await handler.fetch(new Request(url, { method, headers, body }));
  response.writeHead(reply.status, Object.fromEntries(reply.headers));
  for await (const chunk of reply.body ?? []) response.write(chunk);
  response.end();
}

const server = createServer((request, response) => void serve(request, response).catch(() => response.destroy()));
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${server.address().port}/mcp`;

const runAll = (address) => Promise.all(SCENARIOS.map((scenario) => checksOf(address, scenario)));
const direct = await runAll(url);
// One scenario wants a client without tasks to be refused.
const relayed = await withGateway({ url, tasks: "client" }, (gateway) => runAll(`${gateway.url}/mcp`));
compareChecks("Tasks", SCENARIOS, direct, relayed);
store.close();
server.close().closeAllConnections();
