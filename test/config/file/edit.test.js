import fc from "fast-check";
import { expect, test } from "vitest";
import { withMember, withoutMember } from "../../../src/config/file/edit.ts";
import { parseConfig } from "../../../src/config/file/parse.ts";
import { holds } from "../../support/seeded.js";

test("an edit changes only its own member, however the file is laid out and commented", () => {
  const gap = fc.constantFrom("", " ", "\n  ", "\r\n\t", "/* é, } */", ' // "a", 文\n', "\n\u00a0\u00a0");
  const member = fc.tuple(fc.constantFrom("a", "b", "__proto__", "文 档"), gap, gap, gap);
  const file = fc.tuple(fc.array(member, { maxLength: 4 }), fc.boolean(), gap).map(([members, trailing, end]) => {
    const body = members.map(([name, a, b, c], index) => {
      const comma = trailing || index < members.length - 1 ? `,${c}` : "";
      return `${a}"${name}": {"command": "x"}${b}${comma}`;
    });
    return `{"mcpServers": {${body.join("")}${end}}}`;
  });
  const comments = (text) => text.match(/\/\*.*?\*\/|\/\/.*/g);
  const commands = (text) => {
    const { servers, error } = parseConfig(text);
    return error ?? new Map(servers.map(({ name, fields }) => [name, fields.command]));
  };
  holds(fc.tuple(file, member), ([text, [name]]) => {
    const added = withMember(text, ["mcpServers", name], { command: "y" });
    const removed = withoutMember(text, ["mcpServers", name]);
    expect(commands(added)).toEqual(commands(text).set(name, "y"));
    expect(commands(removed)).toEqual(new Map([...commands(text)].filter(([other]) => other !== name)));
    expect({ added: comments(added), removed: comments(removed) }).toEqual({
      added: comments(text),
      removed: comments(text),
    });
  });
});
