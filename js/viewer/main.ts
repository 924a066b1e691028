// The page: opens a file, and shows the variable that is chosen.
import { fromFile, fromServer, fromUrl } from "./catalogue.js";
import { COLOUR_MAPS } from "./colours.js";
import { find, showMessage } from "./dom.js";
import type { Catalogue } from "./model.js";
import { Pool } from "./pool.js";
import { Scene } from "./scene.js";

let pool: Pool | undefined;
let scene: Scene | undefined;

async function open(describe: () => Promise<Catalogue>): Promise<void> {
  scene?.close();
  scene = undefined;
  pool?.close();
  const own = new Pool(); // its workers start while the file is described
  pool = own;
  find("main").hidden = true;
  document.body.ariaBusy = "true";
  showMessage();
  try {
    const { name, variables } = await describe();
    if (own !== pool) return;
    if (!variables.length) throw new Error(`${name} has no array of numbers to show`);
    document.title = `${name} · boundpack`;
    find("h1").textContent = name;
    find("main").hidden = false;
    const menu = find<HTMLSelectElement>("#variable");
    menu.replaceChildren(...variables.map((it) => new Option(it.name)));
    const show = () => {
      scene?.close();
      for (const id of ["#lowest", "#highest"]) find<HTMLInputElement>(id).value = "";
      scene = new Scene(variables[menu.selectedIndex], own);
    };
    menu.onchange = show;
    show();
  } catch (error) {
    if (own !== pool) return;
    showMessage((error as Error).message);
    document.body.ariaBusy = "false";
  }
}

function offerOpening(): void {
  const form = find<HTMLFormElement>("#open");
  const url = new URLSearchParams(location.search).get("url");
  form.hidden = false;
  find<HTMLInputElement>("#url").value = url ?? "";
  const take = (file?: File) => file && open(() => fromFile(file));
  const picker = find<HTMLInputElement>("#file");
  picker.onchange = () => take(picker.files?.[0]);
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    if (event.dataTransfer?.items[0]?.webkitGetAsEntry()?.isDirectory)
      showMessage('A folder cannot be dropped: give its URL, or use the command "boundpack view".');
    else void take(event.dataTransfer?.files[0]);
  };
  if (url) void open(() => fromUrl(url));
}

showMessage();
find("#message").classList.remove("late");
find("#map").replaceChildren(...Object.keys(COLOUR_MAPS).map((it) => new Option(it)));
find("#colours").oninput = () => scene?.redraw();
for (const button of document.querySelectorAll<HTMLElement>("[data-zoom]"))
  button.onclick = () => scene?.zoomBy(Number(button.dataset.zoom));
addEventListener("resize", () => scene?.layOut());

if (document.body.dataset.served === undefined) offerOpening();
else void open(fromServer);
