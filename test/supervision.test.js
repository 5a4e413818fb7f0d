// Servers that crash, hang, fork and flood.
import { mkdirSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { said } from "./support/client.js";
import { HEAP_FLAGS, liveMiB } from "./support/usage.js";
import { alive, daemon, ERAS, FIXTURE, fixture, gateway, gone, journal, workspace } from "./support/world.js";

const run = (client, code, server = "s") => client.call(`${server}__run`, { code });

test.for(ERAS)(
  "a %s server's crash fails its calls with the cause; the next call restores it and replays nothing",
  async (era) => {
    const bay = await gateway({ s: fixture({ era }), other: fixture({ tag: "other" }) });
    const client = await bay.connect("legacy");
    await client.setLevel("warning");
    await client.listen(["note://one"]);
    const [held, unharmed] = [client.call("s__hold"), client.call("other__hold")];
    for (const server of ["s", "other"]) await client.ask(`${server}__holding`, { count: 1 });
    const crash = await run(client, 'console.error("out of cheese"); process.exit(7)');
    for (const { error } of [crash, await held])
      expect(error.message).toBe("s: the server exited with code 7; its stderr ends:\nout of cheese");

    await expect.poll(() => client.ask("s__touch", { uri: "note://one" })).toEqual(["note://one"]);
    const seen = await client.ask("s__seen");
    expect(seen.filter(({ params }) => params?.name === "hold")).toEqual([]);
    expect(JSON.stringify(seen)).toContain('evel":"warning"');
    await client.ask("other__release");
    expect(said(await unharmed).tag).toBe("other");
  },
);

test.for([
  ["stdout", 'setInterval(() => {}, 1000); context.require("fs").closeSync(1); await new Promise(() => {})'],
  ["stdin", 'setInterval(() => {}, 1000); process.stdin.destroy(); context.require("fs").closeSync(0)'],
])("a server that closes its %s is ended and replaced", async ([pipe, code]) => {
  const client = await (await gateway({ s: fixture() })).connect("legacy");
  const { pid } = await client.ask("s__whoami");
  const first = await run(client, code);
  expect((first.error ?? (await client.call("s__echo")).error).message).toContain(`closed its ${pipe}`);
  expect([(await client.ask("s__whoami")).pid === pid, alive(pid)]).toEqual([false, false]);
});

test("a server that crashes at every start is started ever more rarely", async () => {
  const { env, starts } = journal();
  const fragile = {
    command: process.execPath,
    args: [
      "-e",
      `if (fs.existsSync(process.env.JOURNAL)) process.argv.push("x", "--quirk", "crash-at-start"); import(${JSON.stringify(FIXTURE)})`,
    ],
    env,
  };
  const bay = await gateway({ s: fragile, other: fixture() });
  const client = await bay.connect("modern");
  await run(client, "process.exit(1)");
  let reply;
  do reply = await client.call("s__echo");
  while (reply.error.message.startsWith("s: the server exited with code 3"));
  expect(reply.error.message).toMatch(
    /keeps failing, and can be started again in \d+ s: the server exited with code 3/,
  );
  const before = starts();
  await Promise.all(Array.from({ length: 50 }, () => client.call("s__echo")));
  expect([starts(), (await bay.server("s")).status, (await client.ask("other__whoami")).pid]).toEqual([
    before,
    "failed",
    expect.any(Number),
  ]);
});

test("a server that never answers is given up and ended", async () => {
  const { env, lines } = journal();
  const bay = await gateway({ s: fixture({ quirk: "mute" }, { env, startTimeout: "1s" }) });
  await expect.poll(async () => (await bay.server("s")).error).toContain("did not start within 1 s");
  await expect.poll(lines).not.toEqual([]);
  await gone(Number(lines()[0].split(" ")[1]));
});

test("stopping a server that forks and ignores SIGTERM leaves no descendant", async () => {
  const { command, args } = fixture({ quirk: "stubborn" });
  const bay = await gateway({ s: { command: "sh", args: ["-c", '"$@"; :', "sh", command, ...args] } });
  const client = await bay.connect("legacy");
  const pids = said(
    await run(
      client,
      'return [process.ppid, process.pid, context.require("child_process").spawn("sleep", ["600"], { stdio: "ignore" }).pid]',
    ),
  );
  await bay.post("disconnect", { server: "s" });
  expect(pids.filter(alive)).toEqual([]);
});

test("progress keeps a call alive; a time-out cancels it upstream", async () => {
  const client = await (await gateway({ s: fixture({}, { timeout: "1s" }) })).connect("legacy");
  const [busy, silent] = await Promise.all([
    client.call("s__progress", { steps: 30, ms: 50 }, { meta: { progressToken: 1 } }),
    client.call("s__hold"),
  ]);
  expect([said(busy), silent.error.message]).toEqual([
    "done",
    expect.stringContaining('no reply or progress for 1 s (the entry\'s "timeout"'),
  ]);
  expect((await client.ask("s__seen")).some((entry) => "stopped" in entry)).toBe(true);
});

test("while the config is rewritten again and again, no call fails or reaches another server", async () => {
  const config = (round) => ({
    a: fixture({ tag: `a${round}`, quirk: "forgetful" }),
    b: fixture({ tag: `b${round >> 1}`, era: "modern" }),
  });
  const bay = await gateway(config(0));
  const tags = new Set();
  let going = true;
  const loops = [...ERAS, ...ERAS, ...ERAS].map(async (era, index) => {
    const client = await bay.connect(era);
    for (let nonce = 0; going; nonce++) {
      const server = "ab"[(nonce + index) % 2];
      const answer = await client.ask(`${server}__sleep`, { ms: nonce % 20, nonce });
      expect([answer.tag[0], answer.nonce]).toEqual([server, nonce]);
      tags.add(answer.tag);
    }
  });
  for (let round = 1; round <= 40; round++) {
    bay.configure(round % 7 ? config(round) : "");
    await bay.listing();
    if (round % 5 === 0 && round % 7) await expect.poll(() => tags.has(`a${round}`)).toBe(true);
  }
  going = false;
  await Promise.all(loops);
});

const CAPPED = {
  node: [...HEAP_FLAGS, "--max-old-space-size=96"],
  args: ["--max-backlog", "2MiB", "--max-message", "4MiB"],
};
const flood = (stream, text) =>
  `const chunk = ${text}; for (let sent = 0; sent < 150e6; sent += chunk.length) await new Promise((go) => process.${stream}.write(chunk, go))`;

test.for([
  ["stderr", flood("stderr", '"noise\\n".repeat(1e5)')],
  ["stdout with text", flood("stdout", '("noise ".repeat(200) + "\\n").repeat(500)')],
  ["stdout with one line", flood("stdout", '"x".repeat(1e6)')],
  [
    "its caller with progress",
    flood(
      "stdout",
      '(JSON.stringify({ method: "notifications/progress", params: { progressToken: context.meta.progressToken, progress: 1, message: "x".repeat(9000) } }) + "\\n").repeat(50)',
    ),
  ],
])(
  "memory stays bounded and others are served while a server floods %s and its client does not read",
  async ([, code]) => {
    const bay = await daemon({ s: fixture(), other: fixture({ tag: "other" }) }, CAPPED);
    const client = await bay.connect("legacy");
    await client.tools();
    const before = await liveMiB(bay.child);
    const body = JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "s__run", arguments: { code }, _meta: { progressToken: 1 } },
    });
    const headers = Object.entries({
      ...client.headers,
      host: "localhost",
      "content-type": "application/json",
      "content-length": body.length,
    });
    const deaf = connect(bay.port, "127.0.0.1")
      .pause()
      .on("error", () => {});
    const events = await fetch(`${bay.url}/api/events`, { headers: { authorization: `Bearer ${bay.tokens.admin}` } });
    deaf.write(`POST /mcp HTTP/1.1\r\n${headers.map((pair) => `${pair.join(": ")}\r\n`).join("")}\r\n${body}`);
    expect((await client.ask("other__whoami")).tag).toBe("other");
    for await (const chunk of events.body.pipeThrough(new TextDecoderStream()))
      if (chunk.includes('"tool":"run"')) break;
    expect((await liveMiB(bay.child)) - before).toBeLessThan(12);
    expect((await bay.api("get", "/api/logs?server=s")).text.length).toBeLessThan(200_000);
    deaf.destroy();
  },
);

test("calls to a server that has stopped reading are refused once the backlog is full", async () => {
  const bay = await daemon({ s: fixture(), other: fixture() }, CAPPED);
  const client = await bay.connect("modern");
  await run(client, "process.stdin.pause(); setInterval(() => {}, 1000)");
  const calls = Array.from({ length: 8 }, () => client.call("s__echo", { text: "x".repeat(1e6) }).catch(() => {}));
  const refusal = new Promise((resolve) => {
    const timer = setInterval(
      () =>
        client.call("s__echo").then(
          (reply) => resolve(reply, clearInterval(timer)),
          () => {},
        ),
      200,
    );
  });
  expect((await Promise.race([...calls, refusal])).error.message).toContain(
    "not reading its input, and 2 MiB (--max-backlog)",
  );
  expect((await client.call("other__echo")).result).toBeDefined();
});

test("large requests to a server that reads them cost nobody a call", async () => {
  const client = await (
    await gateway({ s: fixture({ quirk: "forgetful" }) }, { maxBacklog: "1MiB" })
  ).connect("modern");
  const replies = await Promise.all(
    [9e6, 9e6, 9e6, 1, 1].map((size) => client.call("s__sleep", { ms: 0, text: "x".repeat(size) })),
  );
  expect(replies.map(({ error }) => error)).toEqual(Array(5).fill(undefined));
});

test("replies that nobody reads are cut off once they pass their budget", async () => {
  const bay = await daemon(
    { s: fixture({ quirk: "forgetful" }) },
    { node: HEAP_FLAGS, args: ["--max-message", "16MiB"] },
  );
  const client = await bay.connect("legacy");
  const before = await liveMiB(bay.child);
  const body = JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "s__sleep", arguments: { ms: 0, padding: 15e6 } },
  });
  const unread = [];
  while (unread.length < 10)
    unread.push(
      await fetch(client.url, {
        method: "POST",
        headers: { ...client.headers, "content-type": "application/json" },
        body,
      }),
    );
  await expect.poll(async () => (await liveMiB(bay.child)) - before, { interval: 300 }).toBeLessThan(40);
  await expect(unread[0].text()).rejects.toThrow("terminated");
});

test("a server whose folder was deleted and made again is started in the new one", async () => {
  const here = workspace();
  const client = await (
    await gateway({ s: fixture({}, { cwd: "." }) })
  ).connect("modern", { query: { workspace: here } });
  const save = () => run(client, 'context.require("fs").writeFileSync("file", "")');
  expect((await save()).error).toBeUndefined();
  rmSync(here, { recursive: true });
  mkdirSync(here);
  await expect.poll(async () => (await save()).error).toBeUndefined();
});

test("the end of a very long line of stderr is still quoted", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy");
  const { error } = await run(
    client,
    'process.stderr.write(".".repeat(90_000) + "FATAL", () => process.exit(1)); await new Promise(() => {})',
  );
  expect(error.message).toMatch(/\.FATAL$/);
});
