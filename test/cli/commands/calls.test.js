import { on } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, expect, test } from "vitest";
import { answerQueued } from "../../support/confirmations.js";
import { shareSetup } from "../../support/setup.js";
import { CLI, fixture, gateway, patchbay, scratch, start, write } from "../../support/world.js";

describe("after a call from the command line and a failed one", () => {
  shareSetup(async () => {
    const bay = await gateway({ s: fixture({}, { scope: "shared", includeTools: ["echo", "fail", "hold"] }) });
    const run = (...args) => patchbay(bay.home, args, { cwd: bay.home });
    await run("call", "s__echo");
    await bay.post("call", { name: "s__fail", arguments: { code: 1, message: "no\u001b[2J\nway" } });
    return { run, calls: (await bay.api("get", "/api/calls")).body.calls };
  });

  test("`calls` lists them, with control characters escaped", async ({ run }) => {
    expect((await run("calls", "--since", "1h")).stdout.split("\n")).toEqual([
      expect.stringMatching(/^ID +TIME +CLIENT +TOKEN +FOLDER +SERVER +CALL +TOOK +OUTCOME$/),
      expect.stringMatching(/^\w{10} +[\d-]+ [\d:]+ +patchbay +admin +patchbay-\w+ +s +echo +[\d.]+ m?s +ok$/),
      expect.stringMatching(/ fail .* upstream_error: no\\u001b\[2J way$/),
      "",
    ]);
  });

  test("`calls --failed --json` gives whole records", async ({ run, calls }) => {
    expect(JSON.parse((await run("calls", "--failed", "--server", "s", "--json")).stdout).calls).toEqual([calls[1]]);
  });

  test("`calls --token` takes a token's name, and a misspelt filter is pointed out", async ({ run, calls }) => {
    expect(JSON.parse((await run("calls", "--token", "admin", "--json")).stdout).calls).toEqual(calls);
    expect(await run("calls", "--token", "amdin", "--server", "s")).toMatchObject({
      stdout: "No calls.\n",
      stderr: 'patchbay: no call in the history has the token "amdin"; did you mean admin?\n',
    });
  });

  test("`calls ID` shows one", async ({ run, calls }) => {
    expect((await run("calls", calls[0].id)).stdout).toMatch(/^token +admin$[^]*^tool +echo$/m);
  });

  test("`tools` says which tools were never called, since when, and what they cost", async ({ run }) => {
    const { stdout } = await run("tools");
    expect(stdout.match(/\w+(?= +never called)/g)).toEqual(["s__hold"]);
    expect(stdout).toMatch(/^Never called since [\d-]+ [\d:]+: 1 tool, about [1-9]\d* tokens/m);
  });
});

test("`calls --limit` goes back through several pages", async () => {
  const home = scratch();
  const records = Array.from({ length: 2500 }, (_, index) => {
    const id = (index + 1).toString(36).padStart(10, "0");
    return { id, time: new Date().toISOString(), sessionId: "a", method: "tools/call", ms: 1, outcome: "ok" };
  });
  const lines = [{ version: 1 }, ...records].map((each) => `${JSON.stringify(each)}\n`);
  write(join(home, "state/history/0000000001.jsonl"), lines.join(""));
  await gateway({}, { home });
  const { stdout } = await patchbay(home, ["calls", "--limit", "2100", "--json"]);
  expect(JSON.parse(stdout)).toEqual({ calls: records.slice(-2100), more: true, cursor: expect.any(String) });
});

test("`calls -f --json` prints each call once, across a restart", async () => {
  const home = scratch();
  const first = await gateway({}, { home });
  await first.post("call", { name: "one" });
  const child = start([CLI, "calls", "-f", "--json", "--home", home]);
  const lines = on(createInterface({ input: child.stdout }), "line");
  const next = async () => JSON.parse((await lines.next()).value[0]).tool;
  const seen = [await next()];
  await first.post("call", { name: "two" });
  await first.close();
  await (await gateway(undefined, { home })).post("call", { name: "three" });
  expect([...seen, await next(), await next()]).toEqual(["one", "two", "three"]);
});

test("a record says whether its call was allowed once or for the session", async () => {
  const bay = await gateway({ s: fixture({}, { confirm: ["echo"] }) });
  const client = await bay.connect("legacy");
  for (const answer of [{ allow: false }, { allow: true }, { allow: true, session: true }])
    await Promise.all([client.call("s__echo"), answerQueued(bay, answer)]);
  for (const name of ["s__echo", "s__whoami"]) await client.call(name);
  const { calls } = (await bay.api("get", "/api/calls")).body;
  expect(calls.map(({ confirmed }) => confirmed)).toEqual([undefined, "once", "session", "session", undefined]);
  expect((await patchbay(bay.home, ["calls"])).stdout).toMatch(/ok \(allowed once\)\n.*ok \(allowed for the session\)/);
});
