// Finds the page's elements. Whatever a file says goes into them as text.

export function find<T extends Element = HTMLElement>(
  selector: string,
  within: ParentNode = document,
): T {
  const found = within.querySelector<T>(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return found;
}

export function copyOf(template: string): HTMLElement {
  const { content } = find<HTMLTemplateElement>(`template#${template}`);
  return content.firstElementChild?.cloneNode(true) as HTMLElement;
}

export function showMessage(message = ""): void {
  const element = find("#message");
  element.hidden = !message;
  if (element.textContent !== message) element.textContent = message;
}
