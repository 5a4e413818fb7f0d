// Small calls of one agent, while another sends or gets something large.
import { bulkCall, bulkGateway } from "./bulk-calls.js";
import { FLOODS } from "./bulk.js";
import { bystander, printWaits } from "./bystander.js";
import { SECONDS } from "./measure.js";

const SIZE = 30e6;
/** A load is repeated for this long. Its first run counts too. */
const LOAD_MS = 2000 * SECONDS;

const filled = (unit) => unit.repeat(SIZE / unit.length);
const SHAPES = {
  escapes: () => `{"a":"${filled(String.raw`\u00e9\n\\\"`)}"}`,
  "line breaks": () => `{"a":${filled("\r\n")}1}`,
  "tiny values": () => `{"a":[${filled("0,")}0]}`,
  "deep values": () => `{"a":[${filled(`${"[".repeat(500)}${"]".repeat(500)},`)}0]}`,
  strings: () => `{"a":[${filled('{"city":"Paris"},')}0]}`,
  keys: () => `{${Array.from({ length: SIZE / 12 }, (_, index) => `"${1e6 + index}":0`).join()}}`,
};

const request = (shape, client, server) => ({
  title: `30 MB of ${shape}, ${client} client, ${server} server`,
  call: () => [client, `${server}__take`, SHAPES[shape]()],
});
const result = (what, tool, client, server = "stdio") => ({
  title: `${what}, ${client} client, ${server} server`,
  call: () => [client, `${server}__${tool}`],
});

const GROUPS = {
  requests: Object.keys(SHAPES).map((shape) => request(shape, "legacy", "stdio")),
  routes: [
    request("line breaks", "modern", "stdio"),
    request("line breaks", "rest", "stdio"),
    request("escapes", "bridge", "stdio"),
    request("tiny values", "search", "stdio"),
    request("escapes", "legacy", "json"),
    request("tiny values", "modern", "json"),
    { title: "30 MB of strings, which the server refuses", call: () => ["legacy", "stdio__refuse", SHAPES.strings()] },
  ],
  results: [
    ...["legacy", "modern", "oldest", "rest"].map((client) => result("150,000 text blocks", "blocks", client)),
    ...["json", "events"].map((server) => result("150,000 text blocks", "blocks", "legacy", server)),
    result("an error of 150,000 text blocks", "failedBlocks", "legacy"),
    ...["legacy", "oldest"].map((client) => result("150,000 links", "links", client)),
    result("12 MiB of structured content", "structured", "oldest"),
  ],
  floods: Object.entries(FLOODS).map(([tool, { stream, line }]) => ({
    title: `a flood of \`${line}\` on ${stream}`,
    call: () => ["legacy", `stdio__${tool}`],
  })),
};

export async function fairness(only = Object.keys(GROUPS)) {
  const target = await bulkGateway();
  const rows = [];
  for (const { title, call } of only.flatMap((name) => GROUPS[name])) {
    const load = await bulkCall(target, ...call());
    const agent = await bystander(target);
    for (const end = performance.now() + LOAD_MS; performance.now() < end;) await agent.during(load.send);
    rows.push([title, await agent.finish()]);
    await load.close();
  }
  printWaits("Small calls during another agent's large messages", rows);
  await target.stop();
}
