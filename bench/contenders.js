// Further gateways for `peers` and `startup`. BENCH_PEERS names a JSON file with a list of them:
//
//   [{
//     "name": "example",
//     "version": "1.2.3",
//     "command": ["/opt/example/gateway", "--config", "{{home}}/config.json"],
//     "files": { "config.json": { "port": "{{port}}", "servers": { "b": ["{{node}}", "{{upstream}}"] } } },
//     "env": { "LOG_LEVEL": "off" },
//     "url": "http://127.0.0.1:{{port}}/mcp",
//     "prefix": "b__",
//     "headers": { "authorization": "Bearer secret" }
//   }]
//
// name, version  What the tables show. Both are required.
// command        The program and its arguments, run without a shell. Required. CPU and memory are read from this one
//                process, so name the gateway itself, or a script that ends in `exec`.
// files          Written to the home before each start: a string as it is, an object or a list as JSON.
// env            Its only variables besides PATH and HOME.
// url            Its Streamable HTTP endpoint. The example shows the default, and only the path and query may differ.
// prefix         What it puts before the names of the upstream's tools. The default is nothing.
// headers        Sent with every request.
//
// In command, files, env, url and headers these are replaced:
//
// {{port}}       A free port. In a JSON file, a string that holds nothing else becomes a number.
// {{home}}       A scratch folder, which is also its HOME and its working folder.
// {{node}}       The Node that runs the benchmark.
// {{upstream}}   The script of the stdio server to put behind it, whose command is `{{node}} {{upstream}}`.
//
// The benchmark cannot know what a contender listens on or contacts, so it runs one only in a network namespace of its own.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { z } from "zod";
import { onlyLoopback, serve, UPSTREAM } from "./targets.js";

const PLACEHOLDER = /\{\{(\w+)\}\}/g;
const NAMES = ["port", "home", "node", "upstream"];
const ORIGIN = "http://127.0.0.1:{{port}}/";

const filled = (schema) =>
  schema.superRefine((value, context) => {
    for (const [found, name] of JSON.stringify(value).matchAll(PLACEHOLDER))
      if (!NAMES.includes(name)) context.addIssue(`${found} is not a placeholder; there are ${NAMES.join(", ")}`);
  });
const staysInside = (path) => path && !isAbsolute(path) && !path.split("/").includes("..");

const CONTENDERS = z.array(
  z.strictObject({
    name: z.string().min(1),
    version: z.string().min(1),
    command: filled(z.array(z.string()).refine(([program]) => program, "must start with a program")),
    files: filled(z.record(z.string(), z.json()))
      .refine((files) => Object.keys(files).every(staysInside), "each name must be a path inside the home")
      .default({}),
    env: filled(z.record(z.string(), z.string())).default({}),
    url: filled(z.string().startsWith(ORIGIN)).default(`${ORIGIN}mcp`),
    prefix: z
      .string()
      .regex(/^[\w.:/-]*$/)
      .default(""),
    headers: filled(z.record(z.string().regex(/^[\w-]+$/), z.string().regex(/^[ -~]*$/))).default({}),
  }),
);

function read(file) {
  let json;
  try {
    json = JSON.parse(readFileSync(file, "utf8"));
  } catch (cause) {
    throw new Error(`BENCH_PEERS: cannot read ${file} as JSON: ${cause.message}`, { cause });
  }
  const { data, error } = CONTENDERS.safeParse(json);
  if (error) throw new Error(`BENCH_PEERS: ${file} is not a list of contenders:\n${z.prettifyError(error)}`);
  return data;
}

/** Writes a contender's files, and returns what `serve` needs to start it. */
function prepare({ command, files, env, url, headers }, port, home) {
  const values = { port, home, node: UPSTREAM.command, upstream: UPSTREAM.args[0] };
  const fill = (text) => text.replaceAll(PLACEHOLDER, (_, name) => values[name]);
  const fillValues = (record) => Object.fromEntries(Object.entries(record).map(([key, text]) => [key, fill(text)]));
  const fillJson = (_, value) =>
    value === "{{port}}" ? Number(port) : typeof value === "string" ? fill(value) : value;
  for (const [name, content] of Object.entries(files)) {
    const path = join(home, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === "string" ? fill(content) : JSON.stringify(content, fillJson));
  }
  return {
    command: command.map(fill),
    cwd: home,
    env: { HOME: home, ...fillValues(env) },
    url: fill(url),
    headers: Object.fromEntries(new Headers(fillValues(headers))),
    errorLog: join(home, "bench-stderr.log"),
  };
}

/** For each contender in BENCH_PEERS, a function that starts it in a given home. */
export function contenders() {
  if (!process.env.BENCH_PEERS) return [];
  const all = read(process.env.BENCH_PEERS);
  if (!process.env.BENCH_ISOLATED || !onlyLoopback())
    throw new Error(
      "BENCH_PEERS: contenders run only in a network namespace of the benchmark's own, and it has none. " +
        "That needs Linux, `unshare`, `ip` and user namespaces.",
    );
  return all.map((contender) => async (home) => ({
    ...(await serve(`${contender.name} ${contender.version}`, (port) => prepare(contender, port, home))),
    prefix: contender.prefix,
  }));
}
