// Each person's page. The address says whose is open, so Back and Forward work.

const people = [];
for (const [field, texts] of JSON.parse(element("fields").textContent)) {
  texts.forEach((text, position) => ((people[position] ??= { position })[field] = text));
}
const reportTitle = document.title;
let careerLines = null; // split only when a page is first opened
let openedFrom = null;

function showWhatTheAddressNames() {
  const person = people[Number(/^#person-(\d+)$/.exec(location.hash)?.[1]) - 1];
  const wasOpen = !element("person").hidden;
  element("overview").hidden = Boolean(person);
  element("person").hidden = !person;
  document.title = person ? person.name : reportTitle;
  if (person) {
    showPerson(person);
  } else if (wasOpen) {
    const place = openedFrom?.isConnected ? openedFrom : element("search");
    // The browser scrolls too, so this must come after it.
    requestAnimationFrame(() => {
      place.focus();
      place.scrollIntoView({ block: "center" });
    });
  }
}

function showPerson(person) {
  careerLines ??= element("careers").textContent.split("\n");
  const line = careerLines[person.position];
  const career = line ? JSON.parse(line) : {};
  const page = element("person").querySelector("article");
  page.replaceChildren(filled("page", person));
  page.querySelector("[data-part=left-out]").hidden = Boolean(line);
  for (const list of page.querySelectorAll("[data-list]")) {
    const name = list.dataset.list;
    list.closest("section").hidden = !career[name];
    const fields = name === "members" ? data.memberFields : data.paperFields;
    for (const row of career[name] ?? []) list.append(filled(name, named(fields, row)));
  }
  drawCareer(page.querySelector(".chart"), person, career);
  page.querySelector("h1").focus();
  window.scrollTo(0, 0);
}

// The file has the page as it stands, and none of the report's data.
function savePerson() {
  const file = document.implementation.createHTMLDocument(document.title);
  file.documentElement.lang = "en";
  for (const part of document.head.querySelectorAll("meta, style")) file.head.append(part.cloneNode(true));
  const main = file.body.appendChild(file.createElement("main"));
  main.id = "person";
  main.append(element("person").querySelector("article").cloneNode(true));

  const text = `\ufeff<!doctype html>\n${file.documentElement.outerHTML}`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/html" }));
  link.download = `${document.title}.html`;
  link.click();
}

element("overview").addEventListener("click", (event) => {
  openedFrom = event.target.closest("a") ?? openedFrom;
});
element("save").addEventListener("click", savePerson);
window.addEventListener("hashchange", showWhatTheAddressNames);
showWhatTheAddressNames();
