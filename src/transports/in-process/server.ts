import { InMemoryTransport, ProtocolError, Server } from "@modelcontextprotocol/server";
import { Ajv } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import type { Channel } from "../../config/channel.js";
import { RpcCode } from "../../protocol/errors.js";
import { messageOf } from "../../util/fault.js";
import { SchemaError } from "../../util/schema.js";
import { VERSION } from "../../util/version.js";
import type { AnyTool, Tool, ToolOutput } from "./types.js";

async function normalise(tool: AnyTool): Promise<Tool> {
  if (typeof tool?.execute !== "function") throw new Error("every tool needs an execute function");
  if (!tool.getSchema) return tool;
  const { name, description, parameters } = await tool.getSchema();
  return {
    name,
    description,
    inputSchema: parameters,
    execute: (args, { signal }) => tool.execute({ toolCall: { name, arguments: args }, signal }),
  };
}

function validatorOf({ name, inputSchema = {} }: Tool) {
  const Dialect = "$schema" in inputSchema && /draft-0/.test(String(inputSchema.$schema)) ? Ajv : Ajv2020;
  try {
    return new Dialect({ strict: false, allErrors: true, multipleOfPrecision: 6, validateFormats: false }).compile(
      inputSchema,
    );
  } catch (error) {
    throw new Error(`the schema of ${name} is not valid: ${messageOf(error)}`, { cause: error });
  }
}

const textResult = (text: string) => ({ content: [{ type: "text" as const, text }] });
const failure = (text: string) => ({ ...textResult(text), isError: true });

function resultOf(output: ToolOutput) {
  if (typeof output === "string") return textResult(output);
  const { content, result, ...rest }: Record<string, unknown> = { ...output };
  const text = content ?? result;
  if (typeof text === "string") return { ...rest, ...textResult(text) };
  if (Array.isArray(content) || "structuredContent" in rest)
    return { ...output, content: Array.isArray(content) ? content : [] };
  return failure(
    `the tool ran, but returned ${JSON.stringify(output)}, which is not text, {content}, {result} or an MCP result`,
  );
}

/** Checks a list of tools, and resolves to a function that makes a server for them. */
export async function toolServers(given: AnyTool[]): Promise<() => Server> {
  const tools = new Map<string, { tool: Tool; validate: ReturnType<typeof validatorOf> }>();
  for (const tool of await Promise.all(given.map(normalise))) {
    if (typeof tool.name !== "string" || !tool.name) throw new Error("every tool needs a name");
    if (tools.has(tool.name)) throw new Error(`two tools are named ${tool.name}`);
    tools.set(tool.name, { tool, validate: validatorOf(tool) });
  }
  const definitions = [...tools.values()].map(
    ({ tool: { name, title, description, inputSchema, outputSchema, annotations } }) => ({
      name,
      title,
      description,
      inputSchema: { type: "object" as const, ...inputSchema },
      outputSchema: outputSchema && { ...outputSchema },
      annotations,
    }),
  );
  return () => {
    const server = new Server({ name: "patchbay-tools", version: VERSION }, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", () => ({ tools: definitions }));
    server.setRequestHandler(
      "tools/call",
      async ({ params: { name, arguments: args = {} } }, { mcpReq: { signal } }) => {
        const { tool, validate } = tools.get(name) ?? {};
        if (!tool || !validate) throw new ProtocolError(RpcCode.InvalidParams, `unknown tool ${name}`);
        if (!validate(args))
          return failure(
            `invalid arguments: ${validate.errors?.map((error) => new SchemaError(error).message).join("; ")}`,
          );
        try {
          return resultOf(await tool.execute(args, { signal }));
        } catch (error) {
          return failure(messageOf(error));
        }
      },
    );
    return server;
  };
}

/** Serves tools in this process. */
export async function channelTo(tools: AnyTool[]): Promise<Channel> {
  const [near, far] = InMemoryTransport.createLinkedPair();
  await (await toolServers(tools))().connect(far);
  return near;
}
