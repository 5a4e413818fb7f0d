import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pino from "pino";
import { expect, test, vi } from "vitest";
import { matcher, prefixMatcher } from "../../../src/mounts/policy/globs.ts";
import { TokenStore } from "../../../src/mounts/policy/token-store.ts";
import { commonStart, exposedName } from "../../../src/mounts/view/names.ts";
import { ManualClock } from "../../support/core/clock.js";
import { cleanUp } from "../../support/setup.js";
import { readText, scratch } from "../../support/world.js";

const DAY = 86_400_000;

function open(state = scratch()) {
  const clock = new ManualClock();
  const store = new TokenStore({ settings: { folders: { state } }, log: pino({ level: "silent" }), clock });
  const ended = [];
  store.onEnd((_, reason) => ended.push(reason));
  cleanUp(() => store.close());
  return { store, clock, ended, state, create: (ttl) => store.create("ci", { readonly: false, ttl }) };
}

/** Moves the date alone, as a machine's sleep does. */
function moveDate(ms) {
  const now = Date.now() + ms;
  vi.useFakeTimers({ toFake: ["Date"], now });
  cleanUp(() => vi.useRealTimers());
}

test("a token of 40 days lasts until then, and ends within a second of the machine's waking", async () => {
  const { store, clock, ended, create } = open();
  const { secret } = create(40 * DAY);
  moveDate(39 * DAY);
  await clock.advance(5000);
  expect(store.find(secret)?.name).toBe("ci");
  moveDate(DAY + 1);
  expect(store.find(secret)).toBeUndefined();
  await clock.advance(1000);
  expect(ended).toEqual(["the token ci has expired"]);
});

test("setting the date back does not lengthen a token", async () => {
  const { clock, ended, create } = open();
  create(5000);
  moveDate(-DAY);
  await clock.advance(5001);
  expect(ended).toEqual(["the token ci has expired"]);
});

test("a token that expired while the daemon was down is gone at its start", () => {
  const { state, create } = open();
  const { secret } = create(DAY);
  moveDate(DAY + 1);
  expect(open(state).store.find(secret)).toBeUndefined();
  expect(readdirSync(join(state, "tokens"))).toEqual([]);
});

test("a token whose file cannot be removed ends all the same, and can be revoked again", () => {
  const { store, state, create } = open();
  const { token, secret } = create();
  const file = join(state, "tokens", readdirSync(join(state, "tokens"))[0]);
  rmSync(file);
  mkdirSync(file);
  expect(() => store.revoke(token)).toThrow("refused only until the daemon stops");
  expect(store.find(secret)).toBeUndefined();
  rmSync(file, { recursive: true });
  store.revoke(store.get("ci"));
  expect(store.all()).toEqual([]);
});

test("a token whose file is repaired after its name was taken anew stays dead", () => {
  const { state, create } = open();
  const older = create();
  const file = join(state, "tokens", `${older.token.id}.json`);
  const text = readText(file);
  writeFileSync(file, "damaged");
  moveDate(1000);
  const newer = open(state).create();
  writeFileSync(file, text);
  const { store } = open(state);
  expect([store.find(older.secret), store.find(newer.secret)?.name]).toEqual([undefined, "ci"]);
  expect(readdirSync(join(state, "tokens"))).toEqual([`${newer.token.id}.json`]);
});

test.for(["db__query", "db__*", "*__query", "{db,x}__q*", "d?__[a-q]uery", "(db|x)__query"])(
  "every start of a name that %s matches may be reached",
  (glob) => {
    const name = "db__query";
    expect(matcher([glob])(name)).toBe(true);
    const starts = Array.from({ length: name.length + 1 }, (_, length) => name.slice(0, length));
    expect(starts.filter(prefixMatcher([glob]))).toEqual(starts);
    expect(prefixMatcher([glob])("vault__")).toBe(glob.startsWith("*"));
  },
);

test.for(["{server}__{tool}", "mcp__{mount}__{tool}", "{tool}_{server}"])(
  "with %s, all of a server's names have its common start, however they are shortened",
  (template) => {
    for (let length = 1; length < 70; length++) {
      const naming = { template, server: "s.".repeat(40).slice(0, length), suffix: "", prefix: undefined };
      const names = [1, 4, 30, 80].flatMap((own) =>
        [0, 1].map((attempt) => exposedName(naming, "t".repeat(own), attempt)),
      );
      expect(names.filter((name) => !name.startsWith(commonStart(naming)))).toEqual([]);
    }
  },
);
