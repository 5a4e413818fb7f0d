// The built package, as another program uses it.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { inRepo, workspace, write } from "../support/world.js";

const run = promisify(execFile);

test("the library example runs to its end", async () => {
  expect((await run(process.execPath, [inRepo("examples/library.mjs")])).stdout).toBe("waited 10 ms\n");
});

test("the library's types check without those of its dependencies", async () => {
  const program = write(
    join(workspace(), "program.mts"),
    `import { createGateway } from ${JSON.stringify(inRepo("dist/index.js"))};
    import { InMemoryTransport } from ${JSON.stringify(inRepo("node_modules/@modelcontextprotocol/server/dist/index.mjs"))};
    const gateway = await createGateway({ port: 0 });
    gateway.register({ id: "a", tools: [{ name: "t", execute: (args: { n: number }, { signal }) => String(args.n) + signal.aborted }] }).dispose();
    gateway.register({ id: "b", transport: InMemoryTransport.createLinkedPair()[0] });
    gateway.register({ id: "d", tools: [{ getSchema: () => ({ name: "t" }), execute: ({ toolCall }) => toolCall.name }] });
    // @ts-expect-error
    gateway.register({ id: "c" });`,
  );
  const flags = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
    "--listFiles",
  ];
  const { stdout } = await run(inRepo("node_modules/.bin/tsc"), [...flags, program], { cwd: inRepo("") }).catch(
    (error) => error,
  );
  expect(stdout).not.toMatch(/error TS|typebox/);
});
