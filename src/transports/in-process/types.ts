/** Text, an object that holds text, or a whole MCP tool result. */
export type ToolOutput =
  | string
  | { content: string }
  | { result: string }
  | { content: object[]; [key: string]: unknown };

export interface Tool<Arguments = Record<string, unknown>> {
  getSchema?: undefined;
  name: string;
  description?: string;
  /** JSON Schema. Arguments that fail it never reach `execute`. */
  inputSchema?: object;
  title?: string;
  outputSchema?: object;
  annotations?: object;
  /** `signal` aborts when the call is cancelled or times out, or its server is switched off or removed. */
  execute(args: Arguments, context: { signal: AbortSignal }): ToolOutput | Promise<ToolOutput>;
}

/** A tool that describes itself, in the form of function calling. */
export interface SchemaTool {
  name?: undefined;
  getSchema(): FunctionSchema | Promise<FunctionSchema>;
  execute(context: {
    toolCall: { name: string; arguments: Record<string, unknown> };
    signal: AbortSignal;
  }): ToolOutput | Promise<ToolOutput>;
}

export interface FunctionSchema {
  name: string;
  description?: string;
  parameters?: object;
}

// Only a tool's own schema knows the type of its arguments.
// oxlint-disable-next-line typescript/no-explicit-any
export type AnyTool = Tool<any> | SchemaTool;
