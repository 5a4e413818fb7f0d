// A lean load client. Each connection sends its next request when the last reply has been checked.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { createParser } from "eventsource-parser";

/** How much of each end of a reply is kept for checking, unless all of it is wanted. */
const END = 400;
/** How long after the end of a turn its last replies may come. */
const GRACE_SECONDS = 20;

class Reply {
  size = 0;
  head = "";
  tail = "";

  constructor(whole) {
    this.parts = whole ? [] : undefined;
  }

  add(buffer, from, to) {
    this.size += to - from;
    this.parts?.push(Buffer.from(buffer.subarray(from, to)));
    const taken = Math.min(to, from + END - this.head.length);
    if (taken > from) this.head += buffer.latin1Slice(from, taken);
    if (to > taken) this.tail = this.tail.slice(-END) + buffer.latin1Slice(Math.max(taken, to - END), to);
  }
}

const shared = Buffer.alloc(2 ** 20);

/** The last message in the body of a reply, which is JSON or an event stream. */
export function messageOf(body) {
  let last = body;
  if (!/^\s*\{/.test(body)) createParser({ onEvent: ({ data }) => (last = data || last) }).feed(body);
  return JSON.parse(last);
}

/** One keep-alive HTTP/1.1 connection. If the server closes it, a request gets a reply with a `problem`. */
export async function httpLine(url, headers) {
  const { port, pathname, search, host } = new URL(url);
  const start = `POST ${pathname}${search} HTTP/1.1\r\n${Object.entries({ host, ...headers })
    .map(([name, value]) => `${name}: ${value}\r\n`)
    .join("")}`;
  let reply, waiting;
  function done() {
    const callback = waiting;
    waiting = undefined;
    callback?.(reply);
  }
  // `left`: body bytes still to come; otherwise text is gathered up to the end of the head or of a chunk's size line.
  let [inHead, chunked, left, text] = [true, false, 0, ""];
  function onRead(length, buffer) {
    for (let at = 0; at < length;) {
      if (left) {
        const to = Math.min(length, at + left);
        reply.add(buffer, at, to);
        [left, at] = [left - (to - at), to];
        if (!left && !chunked) done();
        continue;
      }
      const before = text.length;
      text += buffer.latin1Slice(at, Math.min(length, at + (inHead ? 1000 : 16)));
      const end = inHead ? /\r\n\r\n/.exec(text) : /^(?:\r\n)?(?:0\r\n\r\n|([1-9a-f][\da-f]*)\r\n)/i.exec(text);
      at += (end ? end.index + end[0].length : text.length) - before;
      if (!end) continue;
      if (inHead) {
        reply.ok = text.startsWith("HTTP/1.1 200");
        if (!reply.ok) reply.problem = `status ${text.slice(9, 12)}`;
        const size = /content-length: (\d+)/i.exec(text.slice(0, end.index));
        [inHead, chunked, left] = [false, !size, Number(size?.[1] ?? 0)];
      } else left = parseInt(end[1] ?? "0", 16);
      text = "";
      if (!left && (!chunked || end[0] !== "\r\n\r\n")) done();
    }
  }
  const socket = connect({ port, host: "127.0.0.1", noDelay: true, onread: { buffer: shared, callback: onRead } });
  await once(socket, "connect");
  function lost() {
    if (!waiting) return;
    reply.ok = false;
    reply.problem ??= "the connection was closed";
    done();
  }
  socket.on("error", lost).on("close", lost);
  return {
    send(body, whole, callback) {
      [reply, waiting, inHead] = [new Reply(whole), callback, true];
      if (socket.destroyed) return void setImmediate(lost);
      const isText = typeof body === "string";
      socket.write(`${start}content-length: ${body.length}\r\n\r\n${isText ? body : ""}`, "latin1");
      if (!isText) socket.write(body);
    },
    close() {
      waiting = undefined;
      socket.destroy();
    },
  };
}

/** Lines that share a child's stdio. Replies must come in the order of their requests. */
export function stdioLines(command, args, options) {
  const child = spawn(command, args, { ...options, stdio: ["pipe", "pipe", "inherit"] });
  const waiting = [];
  let batch = "";
  child.stdout.on("data", (buffer) => {
    for (let at = 0; at < buffer.length;) {
      const end = buffer.indexOf(10, at);
      const [reply, done] = waiting[0];
      reply.add(buffer, at, end < 0 ? buffer.length : end);
      if (end < 0) break;
      at = end + 1;
      if (reply.head.includes("list_changed")) waiting[0][0] = new Reply(reply.parts);
      else done(Object.assign(waiting.shift()[0], { ok: true }));
    }
  });
  const flush = () => child.stdin.write(batch, "latin1", void (batch = ""));
  const line = {
    send(body, whole, done) {
      waiting.push([new Reply(whole), done]);
      if (typeof body !== "string") return void child.stdin.write(Buffer.concat([body, Buffer.from("\n")]));
      if (!batch) process.nextTick(flush);
      batch += `${body}\n`;
    },
    close() {},
  };
  return { child, line };
}

let lastId = 0;

/**
 * Drives the lines for some seconds. `workload.request(id)` gives a body. Every reply must pass `workload.check(ends,
 * size, id)`, and the first one is also parsed and given to `workload.verify`. Rejects if a reply is wrong or does not
 * come; the caller then closes the lines.
 */
export function drive(lines, workload, seconds) {
  let timer;
  return new Promise((resolve, reject) => {
    const limit = seconds + GRACE_SECONDS;
    timer = setTimeout(() => reject(new Error(`a reply was missing after ${limit} s`)), limit * 1000);
    const exchange = (line, whole, done) => {
      const id = ++lastId;
      line.send(workload.request(id), whole, (reply) => {
        if (reply.ok && workload.check(reply.head + reply.tail, reply.size, id)) done(reply);
        else reject(new Error(`${reply.problem ?? `a wrong reply of ${reply.size} bytes to ${id}`}: ${reply.head}`));
      });
    };
    timeExchanges(lines, exchange, workload, seconds).then(resolve, reject);
  }).finally(() => clearTimeout(timer));
}

async function timeExchanges(lines, exchange, workload, seconds) {
  const first = await new Promise((resolve) => exchange(lines[0], true, resolve));
  const text = Buffer.concat(first.parts).toString();
  workload.verify?.(messageOf(text), text);

  const times = [];
  const began = performance.now();
  const loop = (line, finish, since = performance.now()) =>
    exchange(line, false, () => {
      const now = performance.now();
      times.push(now - since);
      if (now - began < seconds * 1000) loop(line, finish, now);
      else finish();
    });
  await Promise.all(lines.map((line) => new Promise((finish) => loop(line, finish))));
  const rate = times.length / ((performance.now() - began) / 1000);
  const sorted = Float64Array.from(times).sort();
  return { calls: times.length, rate, p50: sorted[sorted.length >> 1], p99: sorted[Math.floor(sorted.length * 0.99)] };
}
