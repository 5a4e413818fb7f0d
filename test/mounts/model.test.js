// Random sequences of start, call, answer, cancel, crash, edit, stop and waiting, checked against a model of the promises.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { lostState } from "../support/client.js";
import { entry, openCore } from "../support/core/core.js";
import { scratch } from "../support/world.js";

const SCOPES = { one: "shared", own: "session" };
const TRANSITIONS = {
  "upstream state changed": {
    idle: ["starting"],
    starting: ["ready", "stopping", "failed"],
    ready: ["stopping", "failed"],
    stopping: ["idle", "starting"],
    failed: ["starting", "idle"],
  },
  "session state changed": { locating: ["idle", "ended"], idle: ["active", "ended"], active: ["idle", "ended"] },
};

class Model {
  versions = { one: 0, own: 0 };
  /** Each call has `expected`: the outcomes that it must have by now, or `undefined` while a failed start may end it. */
  calls = [];

  constructor(home) {
    this.bay = openCore(this.entries, home, { callTimeout: "7d" });
  }

  get entries() {
    const entryOf = ([name, scope]) => [name, entry({ scope }, { VERSION: String(this.versions[name]) })];
    return Object.fromEntries(Object.entries(SCOPES).map(entryOf));
  }

  get open() {
    return this.calls.filter(({ request, expected }) => !expected && !request.outcomes.length);
  }

  serverOf({ tag }) {
    return this.bay.servers.find(({ held }) => held.has(tag));
  }

  call(name, session) {
    const tag = this.calls.length;
    const sentBefore = new Set(this.bay.servers.flatMap(({ received }) => received));
    const request = this.bay.call(name, tag, this.bay.session(session).mountSet);
    // A call finishes on the version that it was routed to. With no catalog yet, it is routed later.
    this.calls.push({
      tag,
      name,
      session,
      caller: `${session} ${name}`,
      sentBefore,
      request,
      version: request.call && String(this.versions[name]),
    });
  }

  start(name, session) {
    this.bay.session(session);
    void Promise.allSettled([this.bay.upstream(name, session).connect()]);
  }

  answer(pick) {
    const call = choose(
      this.open.filter((each) => this.serverOf(each)),
      pick,
    );
    if (!call) return;
    call.expected = [{ content: [], version: call.version ?? expect.any(String) }];
    this.serverOf(call).answer(call.tag);
  }

  cancel(pick) {
    const call = choose(
      this.open.filter(({ request }) => request.call),
      pick,
    );
    if (!call) return;
    call.expected = [];
    call.request.call.cancel("the client hung up");
  }

  crash(pick) {
    const server = choose(
      this.bay.servers.filter(({ alive, closing }) => alive && !closing),
      pick,
    );
    for (const call of this.open) if (server?.held.has(call.tag)) call.expected = ["upstream_failed"];
    server?.crash();
  }

  edit(name) {
    const others = this.bay.servers.filter((server) => server.name !== name && server.alive && !server.closing);
    this.versions[name]++;
    this.bay.edit(this.entries);
    return async () =>
      expect(
        others.filter(({ closing }) => closing),
        "servers that an edit of another stopped",
      ).toEqual([]);
  }

  /** The next step comes before the sessions without calls have been reconciled. */
  editAnd(name, [action, ...args]) {
    this.versions[name]++;
    this.bay.clock.busy(() => this.bay.edit(this.entries));
    return this[action](...args);
  }

  stop(name, session) {
    this.bay.session(session);
    const upstream = this.bay.upstream(name, session);
    for (const call of this.open) if (upstream.calls.includes(call.request.call)) call.expected = ["cancelled"];
    void upstream.stop();
  }

  end(session) {
    for (const call of this.open) if (call.session === session && call.request.call) call.expected = ["cancelled"];
    this.bay.mounts.sessions.end(this.bay.session(session));
  }

  wait(ms) {
    return () => this.bay.clock.advance(ms);
  }

  check() {
    const { servers, logged } = this.bay;
    for (const call of this.calls) {
      const { tag, expected, request } = call;
      const receivers = servers.flatMap(({ received }) => received.filter((each) => each === tag));
      expect(receivers.length, `how often call ${tag} was sent`).toBeLessThanOrEqual(1);
      // A call that ended before it was sent must never be sent.
      if (expected || request.outcomes.length)
        expect(receivers.length, `call ${tag} after its end`).toBe((call.sentAtEnd ??= receivers.length));
      if (expected) expect(request.outcomes, `call ${tag}`).toEqual(expected);
      // A call that has reached its server ends only by a step of the model.
      else if (receivers.length)
        expect({ tag, outcomes: request.outcomes, held: !!this.serverOf(call) }).toEqual({
          tag,
          outcomes: [],
          held: true,
        });
      else expect(request.outcomes.length, `answers to call ${tag}`).toBeLessThanOrEqual(1);
    }
    this.checkNotices();
    for (const { received } of servers.filter(({ name }) => name === "own"))
      expect(
        new Set(received.map((tag) => this.calls[tag].session)).size,
        "sessions on one server",
      ).toBeLessThanOrEqual(1);
    for (const { msg, from, to, level } of logged.splice(0)) {
      if (TRANSITIONS[msg]) expect(TRANSITIONS[msg][from], `${msg} from ${from}`).toContain(to);
      expect(level, msg).toBeLessThan(50);
    }
  }

  /** A session is told of a replaced server before a later call reaches the new one, and is never told without cause. */
  checkNotices() {
    const receiverOf = ({ tag }) => this.bay.servers.find(({ received }) => received.includes(tag));
    const isNotice = ({ request }) => request.outcomes.some((result) => lostState({ result }));
    const hasFailed = (call) => receiverOf(call) && typeof call.request.outcomes[0] === "string";
    for (const call of this.calls) {
      const others = this.calls.filter((other) => other !== call && other.caller === call.caller);
      const server = receiverOf(call);
      if (isNotice(call)) {
        const isReplaced = (used) =>
          used && (!used.alive || used.closing || used.env.VERSION !== String(this.versions[call.name]));
        expect(others.map(receiverOf).filter(isReplaced), `causes of the notice to call ${call.tag}`).not.toEqual([]);
      } else if (server) {
        // Calls that wait side by side are in no order.
        const previous = others.findLast((other) => call.sentBefore.has(other.tag));
        if (!previous || receiverOf(previous) === server) continue;
        const wasTold = (other) =>
          isNotice(other) ? other.tag > previous.tag : hasFailed(other) && receiverOf(other) === receiverOf(previous);
        expect(others.filter(wasTold), `notices before call ${call.tag} reached another server`).not.toEqual([]);
      }
    }
  }

  /** Without further faults, every call reaches its server or fails. Closing answers the rest, and leaves no server. */
  async finish() {
    await this.bay.clock.advance(10_000);
    expect(
      this.open.filter((call) => !this.serverOf(call)).map(({ tag }) => tag),
      "calls that are stuck",
    ).toEqual([]);
    for (const call of this.open) call.expected = ["cancelled"];
    await this.bay.close();
    this.check();
    expect(
      this.bay.servers.filter(({ alive }) => alive).map(({ name }) => name),
      "servers left",
    ).toEqual([]);
  }
}

const choose = (items, pick) => items[pick % items.length];
const name = fc.constantFrom(...Object.keys(SCOPES));
const session = fc.constantFrom("a", "b");
const step = (action, weight, ...args) => ({ weight, arbitrary: fc.tuple(fc.constant(action), ...args) });
const steps = fc.array(
  fc.oneof(
    step("call", 5, name, session),
    step("wait", 5, fc.constantFrom(10, 100, 300, 2500, 40_000, 1_900_000)),
    step("answer", 3, fc.nat()),
    step("crash", 2, fc.nat()),
    step("edit", 2, name),
    step("editAnd", 2, name, fc.tuple(fc.constantFrom("call", "start", "stop"), name, session)),
    step("start", 1, name, session),
    step("cancel", 1, fc.nat()),
    step("stop", 1, name, session),
    step("end", 1, session),
  ),
  { maxLength: 40, size: "max" },
);

test("any sequence of steps keeps the gateway's promises", async () => {
  const root = scratch();
  const run = async (sequence) => {
    const model = new Model(mkdtempSync(join(root, "home-")));
    for (const [action, ...args] of sequence) {
      const afterwards = model[action](...args);
      await model.bay.clock.advance();
      await afterwards?.();
      model.check();
    }
    await model.finish();
  };
  const seed = Number(process.env.FUZZ_SEED ?? 1);
  await fc.assert(fc.asyncProperty(steps, run), { seed, numRuns: Number(process.env.FUZZ_RUNS ?? 150) });
}, 600_000);
