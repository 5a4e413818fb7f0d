// The program that serves a `module` entry's tools over stdio. Its argument is the module's path.
import { Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { toolServers } from "./server.js";

const { stdin, stdout, stderr } = process;

// The protocol keeps the real stdout, and whatever the module prints goes to its log. A child process of the module
// can still leave half a line there, so each message starts on a new one.
const write = stdout.write.bind(stdout);
const wire = new Writable({
  write: (chunk: Buffer, _, done) => void write(Buffer.concat([Buffer.from("\n"), chunk]), done),
});
stdout.write = stderr.write.bind(stderr);
stdin.on("end", () => setImmediate(() => process.exit()));

const { default: exported } = await import(pathToFileURL(process.argv[2] ?? "").href);
const tools = exported?.getSchema ? [exported] : exported?.tools;
if (!Array.isArray(tools))
  throw new Error("the default export must be {tools: [...]}, or have getSchema() and execute()");
// The gateway has already bounded the size of a request.
serveStdio(await toolServers(tools), { transport: new StdioServerTransport(stdin, wire, { maxBufferSize: Infinity }) });
