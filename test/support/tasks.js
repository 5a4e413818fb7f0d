// The fixture with tasks, and a client of each kind: without tasks, with those of 2025-11-25, or with the extension.
import { expect } from "vitest";
import { bundleOf } from "./bundles.js";
import { key, said } from "./client.js";
import { eventually } from "./setup.js";
import { firstLine, start } from "./world.js";

export const FORM = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: {} } },
};
export const SAMPLE = { method: "sampling/createMessage", params: { messages: [], maxTokens: 5 } };
export const ANSWERS = {
  [FORM.method]: { action: "accept", content: { name: "Ada" } },
  [SAMPLE.method]: { role: "assistant", model: "m", content: { type: "text", text: "hi" } },
};
export const DECLARED = { legacy: { tasks: { list: {} } }, modern: { extensions: { [key("tasks")]: {} } } };

export async function taskServer(era, via = "stdio", fields = {}) {
  const args = [bundleOf("tasks"), era, via];
  const env = { API_TOKEN: "hunter2-hunter2" };
  if (via === "stdio") return { command: process.execPath, args, env, ...fields };
  return { url: await firstLine(start(args).stdout), ...fields };
}

export async function taskClient(bay, era, hasTasks, options) {
  const capabilities = { elicitation: {}, sampling: {}, ...(hasTasks && DECLARED[era]) };
  const answer = ({ method }) => ANSWERS[method];
  const client = await bay.connect(era, { capabilities, answer, ...options });
  const send = (method, taskId, more) => client.request(`tasks/${method}`, { taskId, ...more });
  const call = (name, given = {}, more) =>
    client.request("tools/call", { name, arguments: given, task: hasTasks && !client.modern ? {} : undefined }, more);
  const create = async (...all) => {
    const { result } = await call(...all);
    return (result.task ?? result).taskId;
  };
  /** The task's `result` or `error`, after answering what it asks. */
  const outcome = (taskId) =>
    client.modern
      ? eventually(async () => {
          const { result: task } = await send("get", taskId);
          for (const [name, input] of Object.entries(task.inputRequests ?? {}))
            await send("update", taskId, { inputResponses: { [name]: answer(input) } });
          expect(task.status).toMatch(/completed|failed|cancelled/);
          return task;
        })
      : send("result", taskId);
  return {
    client,
    send,
    call,
    create,
    outcome,
    status: async (taskId) => (await send("get", taskId)).result?.status,
    run: async (...all) => (hasTasks ? outcome(await create(...all)) : call(...all)),
    state: async (server = "s") => said(await client.call(`${server}__state`)),
  };
}
