import fc from "fast-check";
import { expect, test } from "vitest";
import { Layout } from "../../../../src/mounts/extensions/skills/layout.ts";
import { SkillSpace } from "../../../../src/mounts/extensions/skills/space.ts";
import { movedUri } from "../../../../src/mounts/extensions/skills/uris.ts";
import { Json } from "../../../../src/protocol/json/json.ts";
import { checkSkill, moveSkill } from "../../../../src/protocol/skills.ts";
import { holds } from "../../../support/seeded.js";

const MOUNTS = ["global:docs", "workspace:docs", "global:Döcs_2"];
const STARTS = ["skill://", "SKILL://", "github://", "file:///", "skill://é/", movedUri(MOUNTS[0], "skill://")];

const skillUri = fc
  .tuple(fc.constantFrom(...STARTS), fc.array(fc.constantFrom("a", "b", "a-b"), { minLength: 1, maxLength: 3 }))
  .map(([start, path]) => `${start}${path.join("/")}/SKILL.md`);
const few = (uris) => fc.uniqueArray(uris, { maxLength: 3, selector: (uri) => new URL(uri).href });
const offerOf = (mountId) =>
  fc.record({
    mountId: fc.constant(mountId),
    skills: few(skillUri),
    resources: few(skillUri.map((uri) => uri.replace("SKILL.md", "x"))),
    templates: fc.subarray(["skill://{+path}", "github://a/{+path}", "skill://b/{file}"]),
  });
const offers = fc.shuffledSubarray(MOUNTS).chain((ids) => fc.tuple(...ids.map(offerOf)));

const spaceOf = (layout, now) => new SkillSpace("", layout, new Map(now.map(({ mountId: id }) => [id, { id }])));
const exposedBy = (space, now) =>
  now.flatMap(({ mountId, skills }) => skills.map((uri) => ({ mountId, uri, exposed: space.expose(mountId, uri) })));

const digest = `sha256:${"0".repeat(64)}`;
const entryOf = (uri, paths = ["SKILL.md", "refs/x.md"]) => ({
  uri,
  frontmatter: { name: uri.split("/").at(-2), description: "d" },
  resources: paths.map((path) => ({ uri: uri.replace("SKILL.md", path), digest, size: 1 })),
});

test("through any changes, a skill's files lead to its own server, and no URI ever leads to another", () => {
  holds(fc.array(offers, { maxLength: 5 }), (history) => {
    const given = [];
    let layout;
    for (const now of history) {
      layout = new Layout(now, layout);
      const space = spaceOf(layout, now);
      for (const { mountId, uri, exposed } of exposedBy(space, now)) {
        const moved = moveSkill(Json.of(entryOf(uri)), exposed).value;
        checkSkill(moved);
        expect(moved).toEqual(entryOf(exposed));
        for (const path of ["SKILL.md", "x", "a/x", "b/SKILL.md"]) {
          const file = new URL(path, exposed).href;
          const found = space.locate(file);
          expect([found.mount.id, new URL(found.uri).href]).toEqual([mountId, new URL(path, uri).href]);
          given.push({ file, mountId });
        }
      }
      for (const { file, mountId } of given) {
        const found = space.locate(file);
        expect(found.mount?.id ?? found).toBe(now.some((each) => each.mountId === mountId) ? mountId : "nowhere");
      }
    }
  });
});

test("the order of mounts decides nothing", () => {
  holds(offers, (now) => {
    const [forwards, backwards] = [now, now.toReversed()].map((each) =>
      exposedBy(spaceOf(new Layout(each), each), now),
    );
    expect(backwards).toEqual(forwards);
  });
});

test("a server that is alone keeps its URIs", () => {
  holds(offerOf(MOUNTS[1]), (offer) => {
    for (const { uri, exposed } of exposedBy(spaceOf(new Layout([offer]), [offer]), [offer]))
      expect(exposed).toBe(uri.includes(".patchbay/") ? movedUri(offer.mountId, uri) : uri);
  });
});

test.for([
  ["resource", "skill://a/SKILL.md", { resources: ["skill://a/x"] }],
  ["template", "skill://a/SKILL.md", { templates: ["skill://a/{file}"] }],
  ["wider template", "file:///a/SKILL.md", { templates: ["file:///{+path}"] }],
])("a skill does not take a folder from another server's %s", ([, uri, theirs]) => {
  const none = { skills: [], resources: [], templates: [] };
  const now = [
    { ...none, mountId: MOUNTS[0], skills: [uri] },
    { ...none, mountId: MOUNTS[1], ...theirs },
  ];
  const space = spaceOf(new Layout(now), now);
  expect(space.expose(MOUNTS[0], uri)).toBe(movedUri(MOUNTS[0], uri));
  expect(space.locate(uri.replace("SKILL.md", "x"))).toBeUndefined();
});

const URI = "skill://a/SKILL.md";
test.for([
  ["must have the form", { ...entryOf(URI), uri: "skill://b/SKILL.md" }],
  ["must have the form", entryOf("skill://b?/a/SKILL.md")],
  ["is no name", entryOf("skill://b/%2e%2e/a/SKILL.md")],
  ["more than 32 folders deep", entryOf(`skill://${"a/".repeat(33)}SKILL.md`)],
  ['"resources" is required', { ...entryOf(URI), resources: undefined }],
  ["lacks SKILL.md", entryOf(URI, ["x"])],
  ["listed twice", entryOf(URI, ["SKILL.md", "é", "%C3%A9"])],
  ...["../b/x", "%2e%2e/b/x", "x%2Fy", "x?y", "x/"].map((path) => ["no file in", entryOf(URI, ["SKILL.md", path])]),
  ["digest", { ...entryOf(URI), resources: [{ uri: URI, digest: "md5:0", size: 1 }] }],
  ["description", { ...entryOf(URI), frontmatter: { name: "a", description: "" } }],
])("an entry that hosts refuse is refused: %s", ([reason, entry]) => {
  expect(() => checkSkill(entry)).toThrow(reason);
});
