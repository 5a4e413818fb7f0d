// Skills through the gateway, between the SDK's servers and its client, which verifies every digest.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { describe, expect, test } from "vitest";
import { deferred } from "../../../../src/util/async.ts";
import { digest } from "../../../../src/util/hash.ts";
import { skillFiles, skillServer } from "../../../fixtures/skills.js";
import { key } from "../../../support/client.js";
import { cleanUp, eventually, shareSetup } from "../../../support/setup.js";
import {
  CLI,
  ERAS,
  fixture,
  gateway,
  inRepo,
  journal,
  listen,
  patchbay,
  readText,
  scratch,
  smallHeapDaemon,
  write,
} from "../../../support/world.js";

const REFUNDS = "skill://refunds/SKILL.md";
const GUIDE = "references/guide é.md";

async function server(mark, paths, { era, ...options } = {}) {
  const own = await skillServer(Object.assign({}, ...paths.map((path) => skillFiles(path, mark))), options);
  const asked = (method) => own.seen.filter((each) => each.method === method);
  return { ...own, asked, entry: { url: await listen(own.handler), era } };
}

async function host(bay, era, { query = {}, token = bay.tokens.agent, transport } = {}) {
  const versionNegotiation = { mode: era === "modern" ? { pin: "2026-07-28" } : "legacy" };
  const client = new Client({ name: "host", version: "1" }, { versionNegotiation });
  const url = new URL(`${bay.url}/mcp?${new URLSearchParams(query).toString()}`);
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  cleanUp(() => client.close());
  await client.connect(transport ?? new StreamableHTTPClientTransport(url, { requestInit }));
  const skills = new SkillsClient(client);
  const list = async () => (await skills.list()).skills;
  return { client, skills, list, uris: async () => (await list()).map(({ uri }) => uri) };
}

const movedTo = (name, path = "refunds") =>
  expect.stringMatching(`^skill://${name}\\.\\w{8}\\.patchbay/${path}/SKILL.md$`);
const withoutUris = (entries) =>
  JSON.parse(JSON.stringify(entries, (name, value) => (name === "uri" ? undefined : value)));
const INVALID = { code: -32602 };
const declaring =
  (capabilities) =>
  ({ protocolVersion }) => ({ protocolVersion, capabilities, serverInfo: { name: "s", version: "1" } });
const WITHOUT_DIRECTORIES = declaring({ resources: {}, extensions: { [key("skills")]: {} } });

describe("a legacy and a modern server with the same URIs", () => {
  shareSetup(async () => {
    const old = await server("old", ["refunds", "refunds/nested", "team/only-old"], { era: "legacy", pageSize: 2 });
    const young = await server("young", ["refunds", "team/only-young"], { pageSize: 1 });
    return { old, young, bay: await gateway({ old: old.entry, young: young.entry }) };
  });

  const roads = ERAS.flatMap((era) => ["HTTP", "the bridge"].map((road) => [era, road]));
  test.for(roads)("a %s host verifies every file over %s", async ([era, road], { bay, old, young }) => {
    const args = [CLI, "connect", "--home", bay.home, "--no-workspace"];
    const bridged = { command: process.execPath, args, env: { HOME: bay.home }, cwd: scratch() };
    const { skills, list } = await host(
      bay,
      era,
      road === "HTTP" ? {} : { transport: new StdioClientTransport(bridged) },
    );
    const listed = await list();
    expect(listed.map(({ uri }) => uri)).toEqual([
      movedTo("old"),
      movedTo("old", "refunds/nested"),
      "skill://team/only-old/SKILL.md",
      movedTo("young"),
      "skill://team/only-young/SKILL.md",
    ]);
    expect(withoutUris(listed)).toEqual(withoutUris([...old.entries(), ...young.entries()]));
    for (const skill of listed) {
      expect((await skills.get(skill.uri)).skill).toEqual(skill);
      for (const { uri } of skill.resources) expect(await skills.read(skill, uri)).toMatchObject({ verified: true });
      expect((await skills.read(skill, GUIDE)).text).toContain(`${skill.frontmatter.description.slice(3)} says`);
    }
  });

  test.for(ERAS)("a %s host walks a moved skill's directories to its files", async (era, { bay }) => {
    const { skills, list } = await host(bay, era);
    const filesIn = async (folder) => {
      const { resources } = await skills.readDirectory(folder);
      const found = resources.map(({ uri, mimeType }) => (mimeType === "inode/directory" ? filesIn(uri) : [uri]));
      return (await Promise.all(found)).flat();
    };
    for (const { uri, resources } of await list())
      expect(new Set(await filesIn(uri.replace("/SKILL.md", "")))).toEqual(new Set(resources.map((file) => file.uri)));
  });

  test.for(ERAS)("a %s host of one server gets that server's own URIs", async (era, { bay, young }) => {
    const { skills, list } = await host(bay, era, { query: { server: "young" } });
    expect(await list()).toEqual(young.entries());
    const { skill } = await skills.get(REFUNDS);
    expect(await skills.read(skill, GUIDE)).toMatchObject({ verified: true, text: young.files[`refunds/${GUIDE}`] });
    expect((await skills.readDirectory("skill://refunds/references")).resources).toMatchObject([
      { uri: `skill://refunds/${encodeURI(GUIDE)}` },
    ]);
    await expect(skills.get("skill://team/only-old/SKILL.md")).rejects.toMatchObject(INVALID);
  });

  test("lists fetch no file, and name a skill alike", async ({ bay, old, young }) => {
    const reads = () => [old, young].map(({ asked }) => asked("resources/read").length);
    const before = reads();
    const { client, uris } = await host(bay, "legacy");
    const { resources } = await client.listResources();
    expect(resources.map(({ uri }) => uri)).toEqual(expect.arrayContaining(await uris()));
    expect(reads()).toEqual(before);
  });

  test.for(ERAS)("a contested URI leads a %s host to neither, and the error names both", async (era, { bay }) => {
    const { client, skills, uris } = await host(bay, era);
    const [first, , , second] = await uris();
    await expect(skills.get(REFUNDS)).rejects.toMatchObject(INVALID);
    await expect(skills.get(REFUNDS)).rejects.toThrow(`use ${first} or ${second}`);
    await expect(client.readResource({ uri: REFUNDS })).rejects.toThrow(`use ${first} or ${second}`);
    await expect(client.readResource({ uri: "skill://refunds/logo.png" })).rejects.toThrow(
      `use ${first.replace("SKILL.md", "logo.png")} or `,
    );
  });

  test("a subscription and the CLI name the moved URIs too, of the servers that the client reaches", async ({
    bay,
  }) => {
    const client = await bay.connect("legacy", { query: { tools: "young__*" } });
    for (const method of ["resources/read", "resources/subscribe"])
      expect((await client.request(method, { uri: REFUNDS })).error.message).toMatch(/"; use skill:\/\/young\.\S+$/);
    const { stderr } = await patchbay(bay.home, ["read", REFUNDS], { cwd: scratch() });
    expect(stderr).toMatch(/use skill:\/\/old\..* or skill:\/\/young\./);
  });

  test.for(ERAS)("bad requests of a %s client are invalid", async (era, { bay }) => {
    const client = await bay.connect(era);
    for (const method of ["skills/get", "resources/directory/read"]) {
      for (const uri of [
        undefined,
        "",
        "nothing",
        "skill://none/SKILL.md",
        "skill://a.00000000.patchbay/refunds/SKILL.md",
      ])
        expect((await client.request(method, { uri })).error, `${method} ${uri}`).toMatchObject(INVALID);
    }
    expect((await client.request("skills/list", { cursor: "x" })).error).toMatchObject(INVALID);
  });

  test.for(["a filter", "a token"])(
    "%s that leaves out a server leaves out its skills",
    async (guard, { bay, old }) => {
      const [hidden, , plain] = await (await host(bay, "modern")).uris();
      const token = guard === "a token" && (await bay.post("tokens", { name: "ci", tools: ["young__*"] })).body.token;
      const { client, skills, list } = await host(bay, "legacy", token ? { token } : { query: { tools: "young__*" } });
      const before = old.seen.length;
      expect((await list()).map(({ frontmatter }) => frontmatter.description)).toEqual(["By young", "By young"]);
      for (const uri of [hidden, plain]) {
        await expect(skills.get(uri)).rejects.toMatchObject(INVALID);
        await expect(skills.readDirectory(uri.replace("/SKILL.md", ""))).rejects.toMatchObject(INVALID);
        await expect(client.readResource({ uri })).rejects.toThrow(/no mounted server|not found/i);
      }
      expect(old.seen.slice(before).filter(({ method }) => /^(?:skills|resources)\//.test(method))).toEqual([]);
    },
  );

  test("a client that reaches no server with skills is not told of them", async ({ bay }) => {
    await bay.api("get", "/api/tools");
    expect((await host(bay, "modern")).skills.directoryRead).toBe(true);
    expect((await host(bay, "modern", { query: { without: "old,young" } })).skills.supported).toBe(false);
  });

  test("the history has gets and reads under the server's own URIs", async ({ bay }) => {
    const { skills, list } = await host(bay, "modern", { query: { session: "recorded" } });
    const skill = (await list())[3];
    await skills.read((await skills.get(skill.uri)).skill);
    await skills.readDirectory(skill.uri.replace("SKILL.md", "references"));
    const { calls } = (await bay.api("get", "/api/calls?sessionId=recorded")).body;
    expect(calls).toMatchObject([
      { server: "young", method: "skills/get", name: REFUNDS, outcome: "ok" },
      { server: "young", method: "resources/read", name: REFUNDS, outcome: "ok" },
      { server: "young", method: "resources/directory/read", name: "skill://refunds/references", outcome: "ok" },
    ]);
  });

  test("REST lists skills, and the CLI reads their files", async ({ bay, young }) => {
    const { skills } = (await bay.api("get", "/api/skills?server=young").expect(200)).body;
    expect(skills).toMatchObject([{ uri: movedTo("young"), server: "young" }, { server: "young" }]);
    const run = (...args) => patchbay(bay.home, args, { cwd: scratch() });
    const [listed, read] = await Promise.all([
      run("skills"),
      run("read", "--raw", skills[0].uri.replace("SKILL.md", encodeURI(GUIDE))),
    ]);
    expect(listed.stdout).toContain(skills[0].uri);
    expect(read).toMatchObject({ code: 0, stdout: young.files[`refunds/${GUIDE}`] });
  });
});

test("a session's URI stays with its server as others come and go", async () => {
  const [first, second] = await Promise.all([server("first", ["refunds"]), server("second", ["refunds"])]);
  const bay = await gateway({ first: first.entry });
  const { client, skills, list, uris } = await host(bay, "legacy");
  const [skill] = await list();
  expect(skill).toEqual(first.entries()[0]);
  bay.configure({ ahead: second.entry, first: first.entry });
  await eventually(async () => expect(new Set(await uris())).toEqual(new Set([movedTo("ahead"), REFUNDS])));
  expect((await skills.read(skill, GUIDE)).text).toContain("first says");
  bay.configure({ ahead: second.entry });
  await eventually(async () => expect(await uris()).toEqual([movedTo("ahead")]));
  await expect(client.readResource({ uri: REFUNDS })).rejects.toThrow(/no mounted server|not found/i);
});

test.for(ERAS)("a list has the digests that a %s server has now", async (era) => {
  const own = await server("own", ["refunds"], { era });
  const { skills, list } = await host(await gateway({ own: own.entry }), "modern");
  await skills.read((await list())[0]);
  own.files[`refunds/${GUIDE}`] = "rewritten";
  await own.reload();
  expect(await skills.read((await list())[0], GUIDE)).toMatchObject({ text: "rewritten", verified: true });
});

test("a list within its ttlMs comes from the disk, and a server without skills is not started for one", async () => {
  const own = await server("own", ["refunds"], { cacheHint: { ttlMs: 600_000, cacheScope: "public" } });
  const { env, starts } = journal();
  const earlier = await gateway({ own: own.entry, plain: fixture({}, { env }) });
  await (await host(earlier, "modern")).list();
  await earlier.close();
  const before = { requests: own.seen.length, starts: starts() };
  const { skills } = await host(await gateway(undefined, { home: earlier.home }), "modern");
  expect(await skills.list()).toMatchObject({ skills: own.entries(), ttlMs: 0, cacheScope: "private" });
  expect({ requests: own.seen.length, starts: starts() }).toEqual(before);
});

test("a skill that no list has is found at the server that has it", async () => {
  const unlisted = {
    era: "legacy",
    script: { "skills/list": () => ({ skills: [] }), "resources/list": () => ({ resources: [] }) },
  };
  const [a, b] = await Promise.all([server("a", ["both"], unlisted), server("b", ["both", "refunds"], unlisted)]);
  const { skills } = await host(await gateway({ a: a.entry, b: b.entry }), "modern");
  const { skill } = await skills.get(REFUNDS);
  expect((await skills.read(skill, GUIDE)).text).toContain("b says");
  await expect(skills.get("skill://both/SKILL.md")).rejects.toThrow(/use skill:\/\/[ab]\..* or skill:\/\/[ab]\./);
});

test("a server that hangs, fails or is malformed costs only itself", async () => {
  const names = ["good", "hung", "failing", "malformed"];
  const servers = await Promise.all(names.map((name) => server(name, [name, `${name}-too`], { era: "legacy" })));
  const [good, hung, failing, malformed] = servers;
  const [whole, other] = malformed.entries();
  const foreign = { ...other, resources: [...other.resources, good.entries()[0].resources[0]] };
  malformed.script["skills/list"] = () => ({ skills: [7, foreign, whole, whole], nextCursor: "again" });
  malformed.script["skills/get"] = () => ({ skill: good.entries()[0] });
  const bay = await gateway(Object.fromEntries(names.map((name, index) => [name, servers[index].entry])), {
    listTimeout: "1s",
  });
  await eventually(async () => expect((await bay.api("get", "/api/skills")).body.skills).toHaveLength(7));
  hung.script["skills/list"] = () => new Promise(() => {});
  failing.script["skills/list"] = () => "no result";
  const { skills, list } = await host(bay, "modern");
  expect(await list()).toEqual(expect.arrayContaining([...good.entries(), whole]));
  await expect(skills.get(whole.uri)).rejects.toThrow("malformed: its entry for the skill is malformed");
});

test("the directories of a server that does not read them are listed from its entries", async () => {
  const [able, unable] = await Promise.all([
    server("able", ["refunds"]),
    server("unable", ["refunds"], { era: "legacy", script: { initialize: WITHOUT_DIRECTORIES } }),
  ]);
  const bay = await gateway({ able: able.entry, unable: unable.entry });
  const { skills, uris } = await host(bay, "modern");
  const folder = (await uris())[1].replace("/SKILL.md", "");
  expect(new Set((await skills.readDirectory(folder)).resources)).toEqual(
    new Set([
      { uri: `${folder}/SKILL.md`, name: "SKILL.md" },
      { uri: `${folder}/latin1.txt`, name: "latin1.txt" },
      { uri: `${folder}/logo.png`, name: "logo.png" },
      { uri: `${folder}/references`, name: "references", mimeType: "inode/directory" },
    ]),
  );
  await expect(skills.readDirectory(`${folder}/logo.png`)).rejects.toMatchObject(INVALID);
  expect(unable.asked("resources/directory/read")).toEqual([]);
  const alone = (await host(bay, "modern", { query: { without: "able" } })).skills;
  expect(alone).toMatchObject({ supported: true, directoryRead: false });
});

test("a list does not start a global server in a workspace that is not trusted, and a get does", async () => {
  const workspace = scratch();
  const bay = await gateway({ s: fixture({ quirk: "skills" }) });
  const { skills, list } = await host(bay, "modern", { query: { workspace } });
  const [{ uri, frontmatter }] = await list();
  expect(frontmatter.description).not.toBe(workspace);
  expect((await skills.get(uri)).skill.frontmatter.description).toBe(workspace);
});

test("clients are told when a server with nothing but skills is added", async () => {
  const script = {
    "resources/list": () => ({ resources: [] }),
    "resources/templates/list": () => ({ resourceTemplates: [] }),
  };
  const own = await server("own", ["refunds"], { era: "legacy", script });
  const bay = await gateway({});
  const client = await bay.connect("legacy");
  await client.listen();
  const notice = client.next("notifications/resources/list_changed");
  bay.configure({ own: own.entry });
  await notice;
  expect((await client.request("skills/list")).result).toEqual({ skills: own.entries() });
});

test("a cached catalog that was fetched without skills is fetched anew", async () => {
  const own = await server("own", ["refunds"]);
  const earlier = await gateway({ own: own.entry });
  await earlier.api("get", "/api/tools");
  await earlier.close();
  const folder = join(earlier.home, "cache", "catalogs");
  for (const name of readdirSync(folder).filter((each) => each.endsWith(".json"))) {
    const file = JSON.parse(readText(join(folder, name)));
    const content = JSON.stringify({ ...JSON.parse(file.content), skills: undefined });
    write(join(folder, name), JSON.stringify({ ...file, content, sum: digest(content) }));
  }
  const before = own.asked("skills/list").length;
  await (await gateway(undefined, { home: earlier.home })).api("get", "/api/tools");
  expect(own.asked("skills/list")).toHaveLength(before + 1);
});

test("a long list comes in pages, for which its server is asked once", async () => {
  const skills = ["a", "b", "c"].map((name) => ({
    uri: `skill://${name}/SKILL.md`,
    frontmatter: { name, description: "d", license: "x".repeat(1_500_000) },
    resources: "dynamic",
  }));
  const own = await server("own", ["a"], { era: "legacy", script: { "skills/list": () => ({ skills }) } });
  const client = await (await gateway({ own: own.entry })).connect("modern");
  const first = (await client.request("skills/list")).result;
  const asked = own.asked("skills/list").length;
  const second = (await client.request("skills/list", { cursor: first.nextCursor })).result;
  expect([first, second].map((page) => page.skills.map(({ frontmatter }) => frontmatter.name))).toEqual([
    ["a", "b"],
    ["c"],
  ]);
  expect(second.nextCursor).toBeUndefined();
  expect(own.asked("skills/list")).toHaveLength(asked);
});

test("skills in deep folders take no more memory than their list", async () => {
  const skills = Array.from({ length: 12_000 }, (_, index) => ({
    uri: `skill://${index}/${"a/".repeat(31)}SKILL.md`,
    frontmatter: { name: "a", description: "d" },
    resources: "dynamic",
  }));
  const own = await server("own", ["a"], { era: "legacy", script: { "skills/list": () => ({ skills }) } });
  const bay = await smallHeapDaemon({ own: own.entry });
  await eventually(async () => expect((await bay.api("get", "/api/skills")).body.skills).toHaveLength(skills.length));
});

test("a server's own template under skill:// is read beside two servers with skills", async () => {
  const script = {
    "resources/templates/list": () => ({ resourceTemplates: [{ name: "pdf", uriTemplate: "skill://pdf/{+file}" }] }),
    "resources/read": ({ uri }) => ({ contents: [{ uri, text: "of the template" }] }),
    initialize: declaring({ resources: {} }),
  };
  const [a, b, c] = await Promise.all([
    server("a", ["a"]),
    server("b", ["b"]),
    server("c", ["c"], { era: "legacy", script }),
  ]);
  const { client, list } = await host(await gateway({ a: a.entry, b: b.entry, c: c.entry }), "modern");
  await list();
  expect((await client.readResource({ uri: "skill://pdf/forms.md" })).contents).toMatchObject([
    { text: "of the template" },
  ]);
});

test("a listed skill and its directories do not wait for a server that hangs as it starts", async () => {
  const [own, hung] = await Promise.all([
    server("own", ["refunds"]),
    server("hung", ["other"], { era: "legacy", script: { initialize: () => new Promise(() => {}) } }),
  ]);
  const bay = await gateway({ own: own.entry }, { listTimeout: "10m", startTimeout: "10m" });
  const { skills, list } = await host(bay, "legacy");
  const [skill] = await list();
  bay.configure({ own: own.entry, hung: hung.entry });
  await eventually(() => expect(hung.asked("initialize")).not.toEqual([]));
  expect((await skills.get(REFUNDS)).skill).toEqual(skill);
  expect((await skills.readDirectory("skill://refunds/references")).resources).toHaveLength(1);
});

test("a list of skills does not wait for the resources of a server without skills", async () => {
  const script = { initialize: declaring({ resources: {} }) };
  const [own, plain] = await Promise.all([
    server("own", ["refunds"]),
    server("plain", ["other"], { era: "legacy", script }),
  ]);
  const bay = await gateway({ own: own.entry, plain: plain.entry }, { listTimeout: "10m", startTimeout: "10m" });
  const { client, uris } = await host(bay, "legacy");
  await client.readResource({ uri: "skill://other/SKILL.md" });
  const before = plain.asked("resources/list").length;
  script["resources/list"] = () => new Promise(() => {});
  client.listResources().catch(() => {});
  await eventually(() => expect(plain.asked("resources/list")).toHaveLength(before + 1));
  expect(await uris()).toEqual([REFUNDS]);
});

test("an unlisted skill that two servers have does not go to the quicker one", async () => {
  const [quick, slow] = await Promise.all(
    ["quick", "slow"].map((name) => {
      const script = { "skills/list": () => ({ skills: [] }), "resources/list": () => ({ resources: [] }) };
      return server(name, ["refunds", name], { era: "legacy", script });
    }),
  );
  const { client, skills } = await host(await gateway({ quick: quick.entry, slow: slow.entry }), "legacy");
  const gate = deferred();
  slow.script["skills/get"] = () => gate.promise;
  const got = skills.get(REFUNDS).catch((error) => error);
  await eventually(() => expect([quick, slow].map(({ asked }) => asked("skills/get").length)).toEqual([1, 1]));
  await client.listResources();
  await expect(client.readResource({ uri: REFUNDS })).rejects.toThrow(/no mounted server|not found/i);
  gate.resolve();
  expect(await got).toMatchObject({ ...INVALID, message: expect.stringMatching(/use skill:.* or skill:/) });
});

test("a directory is listed from entries that spell its name without escapes", async () => {
  const own = await server("own", ["refunds"], { era: "legacy", script: { initialize: WITHOUT_DIRECTORIES } });
  const [entry] = own.entries();
  const resources = [...entry.resources, { ...entry.resources[0], uri: "skill://refunds/données/a b.md" }];
  own.script["skills/list"] = () => ({ skills: [{ ...entry, resources }] });
  const client = await (await gateway({ own: own.entry })).connect("legacy");
  const { result } = await client.request("resources/directory/read", { uri: "skill://refunds/donn%C3%A9es" });
  expect(result).toEqual({ resources: [{ uri: "skill://refunds/donn%C3%A9es/a%20b.md", name: "a b.md" }] });
});

test("an unlisted skill under another scheme is not left to the first server whose template fits", async () => {
  const uri = "github://team/refunds/SKILL.md";
  const skill = { uri, frontmatter: { name: "refunds", description: "d" }, resources: "dynamic" };
  const templates = () => ({ resourceTemplates: [{ name: "file", uriTemplate: "github://{+path}" }] });
  const [a, b] = await Promise.all(
    ["a", "b"].map((name) =>
      server(name, [name], { era: "legacy", script: { "resources/templates/list": templates } }),
    ),
  );
  b.script["skills/get"] = () => ({ skill });
  const { skills } = await host(await gateway({ a: a.entry, b: b.entry }), "modern");
  const { message } = await skills.get(uri).catch((error) => error);
  expect(message).toMatch(/use github:\/\/b\./);
  const moved = message.split(" ").at(-1);
  expect((await skills.get(moved)).skill).toEqual({ ...skill, uri: moved });
});

test("a contested URI does not go to the server of an open app", async () => {
  const [a, b] = await Promise.all(["a", "b"].map((name) => server(name, ["refunds"])));
  const app = { command: process.execPath, args: [inRepo("test/fixtures/apps.js"), "app", "legacy", "always"] };
  const bay = await gateway({ a: a.entry, b: b.entry, app });
  const client = await bay.connect("legacy", { capabilities: { extensions: { [key("ui")]: {} } } });
  await client.ask("app__show");
  expect(await client.request("resources/read", { uri: REFUNDS })).toMatchObject({
    error: { message: expect.stringMatching(/use skill:.* or skill:/) },
  });
});
