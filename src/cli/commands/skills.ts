import { command } from "../command.js";
import { catalogOf, type SessionFlags, workingSession } from "../daemon/session.js";
import { print, table } from "../output.js";

export default command("list the skills that an agent here gets")
  .argument("[server]", "only this server's")
  .sessionOrGlobal()
  .examples("skills", "skills docs --json")
  .action(async (server: string | undefined, flags: SessionFlags) => {
    const answer = await catalogOf("skills", await workingSession(flags), server);
    const rows = (answer.get("skills")?.items ?? []).map((skill) =>
      [skill.get("server"), skill.get("frontmatter")?.get("name"), skill.get("uri")].map((cell) => cell?.string ?? ""),
    );
    print(answer, rows.length ? table([["SERVER", "NAME", "URI"], ...rows]) : "No skills.");
  });
