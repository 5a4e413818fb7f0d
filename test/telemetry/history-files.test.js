// The history's files, on a manual clock and a date that the test sets.
import { appendFileSync, existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { pino } from "pino";
import { expect, test, vi } from "vitest";
import { resolveSettings } from "../../src/config/settings.ts";
import { History } from "../../src/telemetry/history/history.ts";
import { firstNumber, idText, numberOfId } from "../../src/telemetry/history/ids.ts";
import { WriteQueue } from "../../src/telemetry/history/write-queue.ts";
import { ManualClock } from "../support/core/clock.js";
import { cleanUp, eventually } from "../support/setup.js";
import { readText, scratch, write } from "../support/world.js";

const [HOUR, DAY] = [3_600_000, 86_400_000];

function setDate(epoch) {
  vi.setSystemTime(epoch);
  cleanUp(() => vi.useRealTimers());
}

function open(home = scratch(), options) {
  const clock = new ManualClock();
  const settings = resolveSettings({ home, env: {}, ...options });
  const history = new History({ settings, clock, log: pino({ level: "silent" }) });
  const folder = join(home, "state/history");
  const files = () =>
    (existsSync(folder) ? readdirSync(folder) : []).flatMap((name) =>
      name.endsWith(".jsonl") ? join(folder, name) : [],
    );
  const records = async (query) =>
    (await history.find({ limit: 1000, ...query })).lines.map((line) => JSON.parse(line));
  return {
    home,
    clock,
    history,
    folder,
    files,
    records,
    tools: async (query) => (await records(query)).map(({ tool }) => tool),
    add(tool, more) {
      const record = {
        time: new Date().toISOString(),
        sessionId: "a",
        method: "tools/call",
        tool,
        ms: 1,
        outcome: "ok",
      };
      const target = { name: tool, mount: { entry: { name: "s" } } };
      history.add({ ...record, ...more }, { target, asked: { method: "tools/call" } });
    },
    /** Moves the clock until this tool's record is on the disk. The write may not have returned yet; `reopen` waits for that. */
    written: (tool) =>
      eventually(
        async () => {
          await clock.advance(2000);
          expect(files().map(readText).join("")).toContain(`"tool":"${tool}"`);
        },
        { interval: 2 },
      ),
    async reopen(more = options) {
      await history.close();
      return open(home, more);
    },
  };
}

test.for([
  ["a torn last line", (file) => appendFileSync(file, '{"id":"00000'), ["one", "two", "three"]],
  ["a damaged line", (file) => write(file, readText(file).replace('"one"', '"on\0')), ["two", "three"]],
  ["a line of another shape", (file) => write(file, readText(file).replace('"one"', "1")), ["two", "three"]],
  ["a damaged header", (file) => write(file, readText(file).slice(3)), ["one", "two", "three"]],
  ["a file of a later format", (file) => write(file, readText(file).replace(":1}", ":2, }")), ["three"]],
  ["a removed folder", (file) => rmSync(join(file, ".."), { recursive: true }), ["three"]],
])("%s costs no other record", async ([, spoil, left]) => {
  const bay = open();
  bay.add("one");
  bay.add("two");
  await bay.written("two");
  spoil(bay.files()[0]);
  bay.add("three");
  expect(await (await bay.reopen()).tools()).toEqual(left);
});

test("records wait in memory while the folder cannot be written, and are written once it can", async () => {
  const bay = open();
  write(bay.folder, "a file in the folder's place");
  bay.add("one");
  await bay.clock.advance(100);
  expect(await bay.history.find({ limit: 9 })).toMatchObject({
    lines: [expect.any(String)],
    warnings: [expect.stringContaining("only in memory")],
  });
  rmSync(bay.folder);
  await bay.written("one");
  expect(await (await bay.reopen()).tools()).toEqual(["one"]);
});

test("records of any width are the same in memory and on the disk", async () => {
  const bay = open();
  const tools = Array.from({ length: 60 }, (_, index) => ["é", "語", "😀"][index % 3].repeat(index * 40 + 1));
  for (const tool of tools) bay.add(tool);
  expect(await bay.tools()).toEqual(tools);
  expect(await (await bay.reopen()).tools()).toEqual(tools);
});

test("a waiting batch stays readable once it is written and its buffer holds another", async () => {
  const clock = new ManualClock();
  const queue = new WriteQueue({ batchSize: 99, append: async () => {}, prune() {} }, { clock });
  queue.add(1, "one\n");
  const [chunk] = queue.chunks;
  await clock.advance(100);
  queue.add(2, "two\n");
  expect([chunk, ...queue.chunks].map((each) => each.read())).toEqual(["one\n", "two\n"]);
});

test("what waits in memory is bounded, and the oldest records give way", async () => {
  const bay = open();
  for (let index = 0; index < 100; index++) bay.add(`t${index}`, { error: "x".repeat(100_000) });
  const { lines, warnings } = await bay.history.find({ limit: 1000 });
  expect(lines.at(-1)).toContain('"t99"');
  expect(lines.join("").length).toBeLessThan(9 * 2 ** 20);
  expect(warnings).toEqual([expect.stringContaining(`${100 - lines.length} records were lost`)]);
});

test("the files keep within their size, and a tool whose records are gone still counts as called", async () => {
  const first = open(undefined, { historySize: "64KiB" });
  const { since } = first.history.usage;
  first.add("early");
  for (let index = 0; index < 1000; index++) first.add("busy", { ms: index });
  const bay = await first.reopen();
  const records = await bay.records();
  expect(bay.files().reduce((sum, file) => sum + statSync(file).size, 0)).toSatisfy(
    (size) => size > 50_000 && size <= 65_536,
  );
  expect([records[0].tool, records.at(-1).ms]).toEqual(["busy", 999]);
  expect(bay.history.usage.lastCalled("s", "early")).toBeGreaterThanOrEqual(since);
  expect(bay.history.usage.since).toBe(since);
});

test("old records leave the answers at once, and the disk after two checks", async () => {
  const first = open();
  first.add("old");
  const bay = await first.reopen();
  setDate(Date.now() + 31 * DAY);
  expect(await bay.tools()).toEqual([]);
  await bay.clock.advance(2 * HOUR);
  expect(bay.files()).toEqual([]);
});

test("a date that jumps ahead for a while removes nothing", async () => {
  const first = open();
  first.add("one");
  const bay = await first.reopen();
  const now = Date.now();
  setDate(now + 400 * DAY);
  await bay.clock.advance(HOUR);
  setDate(now + HOUR);
  await bay.clock.advance(HOUR);
  expect(await bay.tools()).toEqual(["one"]);
});

test("a date centuries ahead gives valid ids", () => {
  setDate(Date.UTC(2300, 0));
  const first = firstNumber(0);
  expect(numberOfId(idText(first))).toBe(first);
});

test("a date that is set back keeps the order, and gives no id twice", async () => {
  const first = open();
  first.add("one");
  await first.history.close();
  setDate(Date.now() - DAY);
  const bay = open(first.home);
  bay.add("two");
  const [one, two] = await bay.records();
  expect([one.tool, two.tool]).toEqual(["one", "two"]);
  expect(numberOfId(two.id)).toBeGreaterThan(numberOfId(one.id));
});

/** Runs with the history off, and asks about a tool as `patchbay tools` does. */
async function runWithout(bay) {
  const off = await bay.reopen({ history: false });
  off.history.usage.lastCalled("s", "one");
  await off.history.close();
  return off;
}

test.for([
  ["a run with the history off", runWithout],
  ["two runs with the history off", async (bay) => runWithout(await runWithout(bay))],
  [
    "a first run with the history off",
    async (bay) => (
      await bay.history.close(),
      rmSync(bay.folder, { recursive: true }),
      runWithout(open(bay.home, { history: false }))
    ),
  ],
  ["a damaged file", async (bay) => (await bay.history.close(), write(join(bay.folder, "usage.json"), "{"))],
])("after %s, calls are known only since the next start", async ([, interrupt]) => {
  const first = open();
  first.add("one");
  await interrupt(first);
  setDate(Date.now() + DAY);
  expect(open(first.home).history.usage.since).toBe(Date.now());
});

test("when tools are forgotten for lack of room, calls are known only since theirs", async () => {
  const first = open();
  const now = Date.now();
  setDate(now + 1000);
  first.history.usage.note("s", "oldest");
  setDate(now + 2000);
  for (let index = 0; index < 10_000; index++) first.history.usage.note("s", `t${index}`);
  const { usage } = (await first.reopen()).history;
  expect({ since: usage.since, oldest: usage.lastCalled("s", "oldest") }).toEqual({ since: now + 1001 });
});

test("a follower gets each record once, whatever writes and restarts come between", async () => {
  const steps = fc.array(fc.constantFrom("add", "add", "burst", "write", "restart", "read"), {
    maxLength: 25,
    size: "max",
  });
  const property = fc.asyncProperty(steps, async (chosen) => {
    let bay = open(undefined, { historySize: "1MiB", historyAge: "1d" });
    let { cursor } = await bay.history.find({ limit: 1 });
    const [added, seen] = [[], []];
    async function read() {
      const page = await bay.history.find({ limit: 7, after: cursor });
      seen.push(...page.lines.map((line) => JSON.parse(line).tool));
      ({ cursor } = page);
      return page.more;
    }
    for (const step of chosen) {
      for (let left = { add: 1, burst: 9 }[step] ?? 0; left; left--) bay.add(`t${added.push(`t${added.length}`) - 1}`);
      if (step === "write") await bay.clock.advance(100);
      if (step === "restart") bay = await bay.reopen();
      if (step === "read") await read();
    }
    while (await read());
    await bay.history.close();
    expect(seen).toEqual(added);
  });
  await fc.assert(property, { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 25) });
});
